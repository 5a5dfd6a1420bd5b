// Package daemonfile is the note that a daemon leaves in the directory it owns,
// so that a command on the same machine can reach the tables through it.
//
// A daemon that was killed leaves its note behind. The note thus counts only
// while the directory is locked.
package daemonfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tabled/tabled/log"
)

const (
	fileName = "daemon.json"
	version  = 1
)

// Daemon says how to reach a daemon, and to be let in.
type Daemon struct {
	// ID tells one run of a daemon from the next.
	ID  string `json:"id,omitzero"`
	URL string `json:"url"`
	// Token, unless empty, is a bearer token that lasts as long as the daemon.
	Token string `json:"token,omitzero"`
	// Certificate is the DER of the one that an https daemon presents. A client
	// trusts exactly this, since it need not name the host of URL.
	Certificate []byte `json:"certificate,omitzero"`
}

type file struct {
	Version int `json:"version"`
	Daemon
}

// Write replaces the note in dir at one stroke. Only its owner can read it.
func Write(dir string, d Daemon) error {
	temp, err := os.CreateTemp(dir, fileName+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(json.NewEncoder(temp).Encode(file{version, d}), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(dir, fileName))
}

// Read returns the note in dir. It fails with [fs.ErrNotExist] if there is
// none, and with [log.ErrFormat] if a newer version wrote it.
func Read(dir string) (Daemon, error) {
	path := filepath.Join(dir, fileName)
	data, err := os.ReadFile(path)
	if err != nil {
		return Daemon{}, err
	}
	var f file
	err = json.Unmarshal(data, &f)
	switch {
	case f.Version > version:
		return Daemon{}, fmt.Errorf("%w: %s is of version %d, and this tabled reads %d; use the daemon's tabled", log.ErrFormat, path, f.Version, version)
	case err != nil || f.Version != version || f.URL == "":
		return Daemon{}, fmt.Errorf("%w: %s does not name a daemon; restart the daemon, or give its URL as --log", log.ErrCorrupt, path)
	}
	return f.Daemon, nil
}

// Remove removes the note in dir, if there is one.
func Remove(dir string) error {
	if err := os.Remove(filepath.Join(dir, fileName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
