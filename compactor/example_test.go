package compactor_test

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/compactor"
)

func ExampleDue() {
	segments := []compactor.Segment{{Base: 0, Next: 100, Size: 3000}, {Base: 100, Next: 200, Size: 1000}}
	done := compactor.Progress{Cleaned: 100} // a quarter of the bytes are new
	fmt.Println(compactor.Due(segments, done, 0.5), compactor.Due(segments, done, 0.2))
	// Output: false true
}

func ExamplePass() {
	// The owner of a partition has these.
	var (
		store    compactor.Store
		segments []compactor.Segment
		done     compactor.Progress
		install  func([]compactor.Segment, compactor.Progress) error // stores both, or neither
	)

	for len(segments) > 0 && done.Cleaned < segments[len(segments)-1].Next {
		var err error
		if segments, done, err = compactor.Pass(context.Background(), store, segments, done, compactor.Options{}); err != nil {
			panic(err)
		}
		if err := install(segments, done); err != nil {
			panic(err)
		}
	}
}
