package redis

import "time"

// limits are those that docs/redis.md states.
type limits struct {
	connections int
	// command bounds one command, and stranger one that comes before AUTH.
	command, stranger sizeLimit
	// queued bounds a transaction's commands, and apart from them its watched keys.
	queued sizeLimit
	// reply bounds one reply, unsent the replies that a client has not taken, and
	// pushes the messages that wait behind those.
	reply, unsent, strangerUnsent, pushes int
	// tracked bounds the keys that one connection tracks.
	tracked sizeLimit
	// held bounds all of those, over all connections.
	held int
	// rows bounds the rows that one command looks through.
	rows int

	auth, send, wait, drain time.Duration
}

type sizeLimit struct{ count, bytes int }

var defaultLimits = limits{
	connections: 10_000,
	command:     sizeLimit{100_000, 16 << 20},
	stranger:    sizeLimit{10, 16 << 10},
	queued:      sizeLimit{10_000, 16 << 20},
	reply:       64 << 20, unsent: 32 << 20, strangerUnsent: 16 << 10, pushes: 8 << 20,
	tracked: sizeLimit{100_000, 16 << 20},
	held:    256 << 20,
	rows:    100_000,
	auth:    10 * time.Second, send: 30 * time.Second, wait: 30 * time.Second, drain: 15 * time.Second,
}

const (
	maxInlineBytes   = 64 << 10
	maxPatternBytes  = 1024 // of a pattern, a channel, a prefix or a client's name
	maxSubscriptions = 1024
	// maxBatched is the most writes of a pipeline that share one patch.
	maxBatched = 1000
	// loadPatience is how long after a table is opened commands wait for its load. It is
	// less than the common clients' timeouts.
	loadPatience = 2 * time.Second
)
