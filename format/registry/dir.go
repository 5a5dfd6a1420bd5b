package registry

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

// A schema's file has three lines: the format, a checksum, and a source in JSON.
const (
	fileFormat = 1
	formatLine = "tabled schema format %d\n"
	fileSuffix = ".schema"
)

// schemaDir keeps one registry's schemas on disk, a file for each. The zero schemaDir
// keeps nothing.
type schemaDir struct{ dir, registry string }

func openSchemaDir(dir, registry string) (schemaDir, error) {
	if dir == "" {
		return schemaDir{}, nil
	}
	sum := sha256.Sum256([]byte(registry))
	s := schemaDir{dir: filepath.Join(dir, fmt.Sprintf("registry-%x", sum[:8])), registry: registry}
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return schemaDir{}, fmt.Errorf("read the kept schemas: %w", err)
	}
	for _, file := range files {
		if strings.HasSuffix(file.Name(), fileSuffix) {
			if _, _, err := s.readFile(file.Name()); err != nil {
				return schemaDir{}, err
			}
		}
	}
	return s, nil
}

func fileName(id schemaID) string {
	return string(id.ids) + cmp.Or(id.guid, strconv.Itoa(id.number)) + fileSuffix
}

func (s schemaDir) path(id schemaID) string { return filepath.Join(s.dir, fileName(id)) }

// has reports whether a schema has a file, sound or not.
func (s schemaDir) has(id schemaID) bool {
	_, err := os.Stat(s.path(id))
	return s.dir != "" && err == nil
}

// head ties a body to its registry and ID, so a file that was moved is no answer.
func (s schemaDir) head(name string, body []byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", s.registry, name, body))
	return fmt.Appendf(nil, formatLine+"%x\n", fileFormat, sum)
}

// read takes a damaged file for a missing one, which the next fetch replaces.
func (s schemaDir) read(id schemaID) (src source, ok bool, err error) {
	if s.dir == "" {
		return source{}, false, nil
	}
	return s.readFile(fileName(id))
}

func (s schemaDir) readFile(name string) (src source, ok bool, err error) {
	path := filepath.Join(s.dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return source{}, false, nil
	} else if err != nil {
		return source{}, false, fmt.Errorf("read a kept schema: %w", err)
	}
	var format int
	if _, err := fmt.Fscanf(bytes.NewReader(data), formatLine, &format); err == nil && format > fileFormat {
		return source{}, false, fmt.Errorf("%w: %s has format %d, and this version reads %d; upgrade tabled, or use another directory", log.ErrFormat, path, format, fileFormat)
	}
	lines := bytes.SplitN(data, []byte("\n"), 3)
	body := lines[len(lines)-1]
	if bytes.HasPrefix(data, s.head(name, body)) && json.Unmarshal(body, &src) == nil && len(src.Parts) > 0 {
		return src, true, nil
	}
	return source{}, false, nil
}

func (s schemaDir) write(id schemaID, src source) error {
	if s.dir == "" {
		return nil
	}
	body, err := json.Marshal(src)
	if err == nil {
		name := fileName(id)
		err = s.replace(name, append(s.head(name, body), body...))
	}
	if err != nil {
		return fmt.Errorf("keep it on disk: %w", err)
	}
	return nil
}

// replace differs from [disk.ReplaceFile] in that processes may race for a name.
func (s schemaDir) replace(name string, data []byte) error {
	if err := (disk.OS{}).MkdirAll(s.dir); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), filepath.Join(s.dir, name)); err != nil {
		return err
	}
	return disk.OS{}.SyncDir(s.dir)
}
