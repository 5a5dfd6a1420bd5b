//go:build unix

package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
)

// resetPeak lowers this process's peak memory to what it needs now. Linux starts a
// child's peak at its parent's, which the contenders that are not children raise.
// What it needs now still counts, so this program streams all data and stays small.
func resetPeak() error {
	if runtime.GOOS != "linux" {
		return nil
	}
	debug.FreeOSMemory()
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

// peakBytes returns the most that a child had resident, if [resetPeak] came before its start.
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
