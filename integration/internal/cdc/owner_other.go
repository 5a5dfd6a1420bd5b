//go:build !unix

package cdc

import "syscall"

func giveToNonRoot(string) (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{}, nil }
