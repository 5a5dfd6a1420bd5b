package registry

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/log"
)

func TestFrozenKeptSchemas(t *testing.T) {
	ids := []schemaID{{number: 7}, {guid: "00112233-4455-6677-8899-aabbccddeeff"}}
	// Only the schemaDir is used, so no request is made.
	openIn := func(dir string) (schemaDir, error) {
		d, err := Open(Config{URL: "https://registry.invalid/", Dir: dir})
		if err != nil {
			return schemaDir{}, err
		}
		return d.kept, d.Close()
	}
	dir := compat.Dir(t, "schemas-1", func(dir string) {
		s, err := openIn(dir)
		err = errors.Join(err,
			s.write(ids[0], source{Type: "AVRO", Parts: []part{{Text: `"long"`}}}),
			s.write(ids[1], source{Type: "PROTOBUF", Parts: []part{
				{Name: "a.proto", Text: `syntax = "proto3"; message A {}`},
				{Text: `syntax = "proto3"; import "a.proto"; message B { A a = 1; }`},
			}}))
		if err != nil {
			t.Fatal(err)
		}
	})
	s, err := openIn(dir)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, id := range ids {
		src, ok, err := s.read(id)
		if !ok {
			t.Fatalf("%s is not found: %v", fileName(id), err)
		}
		fmt.Fprintln(&text, fileName(id), src.Type)
		for _, p := range src.Parts {
			fmt.Fprintf(&text, "  %q: %s\n", p.Name, p.Text)
		}
	}
	compat.Expect(t, "schemas-1.txt", text.String())

	compat.Replace(t, filepath.Join(s.dir, fileName(ids[0])), "format 1", "format 2")
	compat.Untouched(t, dir, func() {
		if _, err := openIn(dir); !errors.Is(err, log.ErrFormat) {
			t.Errorf("a newer format gives %v, want ErrFormat", err)
		}
	})
}
