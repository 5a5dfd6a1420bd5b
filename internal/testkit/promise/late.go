package promise

import (
	"fmt"
	"maps"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// explainLate returns an error for each task that is still at work, and then one
// with the stacks.
func (r *Run) explainLate() (late []error) {
	var waiting map[string]error
	var views map[string]View
	r.record(func() { waiting, views = maps.Clone(r.waiting), maps.Clone(r.views) })
	if len(waiting) == 0 {
		return nil
	}
	stacks := Stacks()
	for _, name := range slices.Sorted(maps.Keys(waiting)) {
		err := fmt.Errorf("%s did not finish: %w", name, waiting[name])
		if view := views[name]; view != nil {
			err = fmt.Errorf("%w; its status: %s", err, statusOf(view))
		}
		late = append(late, err)
	}
	return append(late, fmt.Errorf("the goroutines at that time:\n%s", stacks))
}

// statusOf does not hang with a view that is deadlocked.
func statusOf(view View) string {
	status := make(chan string, 1)
	go func() { status <- fmt.Sprintf("%+v", view.Status()) }()
	select {
	case text := <-status:
		return text
	case <-time.After(closePatience):
		return "the call hangs"
	}
}

// traced are the packages whose goroutines [Stacks] shows.
var traced = []string{"/tabled/table.", "/tabled/log/", "/tabled/internal/engine", "/tabled/internal/testkit/promise.(", "pulsar-client-go/", "kafka-go"}

// Stacks returns where the process's goroutines stand in the product, a run or a
// broker's client. Each distinct stack is one line: its count, and then its
// calls, innermost first.
func Stacks() string {
	var profile, out strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	_, groups, _ := strings.Cut(profile.String(), "\n")
	for group := range strings.SplitSeq(groups, "\n\n") {
		if !slices.ContainsFunc(traced, func(name string) bool { return strings.Contains(group, name) }) {
			continue
		}
		count, _, _ := strings.Cut(group, " ")
		var calls []string
		for line := range strings.Lines(group) {
			// A frame is "#", its address, "path/function+offset" and "path/file:line".
			if frame := strings.Fields(line); len(frame) >= 4 && frame[0] == "#" && strings.HasPrefix(frame[1], "0x") {
				function, _, _ := strings.Cut(frame[2], "+")
				place := frame[len(frame)-1]
				calls = append(calls, shorten(function)+place[strings.LastIndexByte(place, ':'):])
			}
		}
		fmt.Fprintf(&out, "%s x %s\n", count, strings.Join(calls, " < "))
	}
	return out.String()
}

func shorten(function string) string { return function[strings.LastIndexByte(function, '/')+1:] }
