//go:build !unix

package main

import (
	"os"
	"time"
)

// Without rusage, these figures print as zero.

func resetPeak() error { return nil }

func peakBytes(*os.ProcessState) int64 { return 0 }

func ownCPU() time.Duration { return 0 }

func settleDisks() {}
