package log

import "context"

// Inspector is a [Log] that others can leave in a state which [Info] does not
// show. A log that is no Inspector always has the zero [Inspection].
type Inspector interface {
	// Inspect describes the log as it is now. It changes nothing, and waits for
	// no transaction.
	Inspect(ctx context.Context) (Inspection, error)
}

// Inspection is what an [Inspector] finds.
type Inspection struct {
	// Holds are the partitions that an open transaction holds back, in order.
	Holds []Hold
	// MayReplaceTimes reports that the log stores its own time in place of a
	// record's, or that this cannot be ruled out.
	MayReplaceTimes bool
}

// Hold is an open transaction, which no read can pass until it ends.
type Hold struct {
	// At is where reads stop.
	At EventID
	// Cure is a clause for people, on how to end the transaction by force.
	Cure string
}
