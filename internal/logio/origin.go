package logio

import (
	"context"

	"github.com/tabled/tabled/log"
)

type originKey struct{}

// Origin returns what no other log has. For most logs that is [log.Info.ID]. Where the ID
// is only a name, the origin stands for the oldest record: it changes when that is
// trimmed, and an empty log has none. It works through a caller's wrapper too.
func Origin(ctx context.Context, lg log.Log) (string, error) {
	info, err := lg.Info(context.WithValue(ctx, originKey{}, true))
	return info.ID, err
}

// WantsOrigin reports whether a call of Info has come through [Origin].
func WantsOrigin(ctx context.Context) bool { return ctx.Value(originKey{}) != nil }
