package compat

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
)

func TestFrozenDaemonFile(t *testing.T) {
	dir := Dir(t, "daemon-1", func(dir string) {
		must(t, daemonfile.Write(dir, daemonfile.Daemon{URL: "https://127.0.0.1:7070", Token: "made-up", Certificate: []byte{0, 1, 0xff}}))
	})
	d, err := daemonfile.Read(dir)
	must(t, err)
	Expect(t, "daemon-1.txt", fmt.Sprintf("URL %s\ntoken %s\ncertificate %x\n", d.URL, d.Token, d.Certificate))

	Replace(t, filepath.Join(dir, "daemon.json"), `"version":1`, `"version":2`)
	Untouched(t, dir, func() {
		_, err := daemonfile.Read(dir)
		wantNewer(t, err)
	})
}
