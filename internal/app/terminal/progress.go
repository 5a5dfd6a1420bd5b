package terminal

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	progressDelay    = 300 * time.Millisecond // quick work shows no bar
	progressInterval = 100 * time.Millisecond
	progressSteps    = 1000
)

// ShowProgress draws a bar, if a file is a terminal, until stop is
// called. It polls done, from another goroutine, for the share from 0 to 1. A
// nil done gives a spinner.
func ShowProgress(to *os.File, label string, done func() float64) (stop func()) {
	if !Is(to) {
		return func() {}
	}
	return drawProgress(to, Printable(label), done)
}

func drawProgress(w io.Writer, label string, done func() float64) (stop func()) {
	stopped := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		select {
		case <-stopped:
			return
		case <-time.After(progressDelay):
		}
		steps := progressSteps
		if done == nil {
			steps = -1
		}
		bar := progressbar.NewOptions(steps,
			progressbar.OptionSetWriter(w),
			progressbar.OptionSetDescription(label),
			progressbar.OptionSetWidth(30),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetSpinnerChangeInterval(0), // turn when drawn, with no goroutine
			progressbar.OptionClearOnFinish(),
		)
		// A bar that cannot be drawn is no reason to stop the work.
		defer func() { _ = bar.Finish() }()
		for ticks := time.Tick(progressInterval); ; {
			if done == nil {
				_ = bar.Add(1)
			} else {
				// A full bar would clear itself, and the work is not over.
				_ = bar.Set(min(max(int(done()*progressSteps), 1), progressSteps-1))
			}
			select {
			case <-stopped:
				return
			case <-ticks:
			}
		}
	})
	return func() { close(stopped); wg.Wait() }
}
