//go:build unix

package cdc

import (
	"os"
	"syscall"
)

// giveToNonRoot returns how to run a process that owns dir and is not root,
// which PostgreSQL refuses to be.
func giveToNonRoot(dir string) (*syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return &syscall.SysProcAttr{}, nil
	}
	const nobody = 65534
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}, os.Chown(dir, nobody, nobody)
}
