package logio

import (
	"context"

	"github.com/tabled/tabled/log"
)

type transactionalKey struct{}

// Transactional returns lg with conditional appends turned on, if they are off unless
// asked for. It works through a caller's wrapper too, by way of the calls' contexts.
func Transactional(ctx context.Context, lg log.Log) (log.Log, error) {
	if t, ok := lg.(log.Transactor); ok {
		return t.Transactional(), nil
	}
	if info, err := lg.Info(ctx); err != nil || info.Conditional {
		return lg, err
	}
	return &transactional{lg}, nil
}

// IsTransactional reports whether a call has come through [Transactional].
func IsTransactional(ctx context.Context) bool { return ctx.Value(transactionalKey{}) != nil }

type transactional struct{ log.Log }

func (t *transactional) Info(ctx context.Context) (log.Info, error) {
	return t.Log.Info(context.WithValue(ctx, transactionalKey{}, true))
}

func (t *transactional) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	return t.Log.Append(context.WithValue(ctx, transactionalKey{}, true), partition, records, check)
}
