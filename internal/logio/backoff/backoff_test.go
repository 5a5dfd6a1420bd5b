package backoff

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func TestDelaysDoubleUpToTheLimit(t *testing.T) {
	b := Backoff{Min: 2, Max: 10}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	if got = append(got, b.Next()); !slices.Equal(got, []time.Duration{2, 4, 8, 10, 10, 2}) {
		t.Errorf("the delays are %v", got)
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("closed")
	cancel(cause)
	if err := (&Backoff{Min: time.Hour, Max: time.Hour}).Wait(ctx); !errors.Is(err, cause) {
		t.Errorf("Wait = %v", err)
	}
}
