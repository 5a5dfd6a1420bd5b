//go:build unix

package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

// peakBytes returns the most that a child had resident. Linux starts a child's
// count at its parent's peak, so this program streams all data and stays small.
func peakBytes(state *os.ProcessState) int64 {
	unit := int64(1024)
	if runtime.GOOS == "darwin" {
		unit = 1
	}
	return int64(state.SysUsage().(*syscall.Rusage).Maxrss) * unit //nolint:unconvert // 32 bits on some systems
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func settleDisks() { syscall.Sync() }
