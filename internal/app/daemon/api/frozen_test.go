package api

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/table"
)

func TestFrozenProblems(t *testing.T) {
	errs := []error{errors.New("of no kind"), &table.LagError{}}
	for _, kind := range kinds {
		errs = append(errs, kind.err)
	}
	var facts []string
	for _, err := range errs {
		problem := ProblemOf(err)
		facts = append(facts, fmt.Sprint(problem.Code, " ", problem.Status))
	}
	compat.Check(t, "problems.txt", facts)
}
