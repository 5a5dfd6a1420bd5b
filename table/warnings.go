package table

import (
	"github.com/tabled/tabled/log"
)

var unverifiedRows = log.Warning{
	Code: log.WarnUnverified,
	Message: "some rows rest on a compacted ledger that is not verified, since the raw log no longer has them, and Pulsar's compactor may have dropped others; " +
		"keep the raw log from now on, as `tabled doctor` says",
}

var routingUnknown = log.Warning{
	Code: log.WarnRoutingUnknown,
	Message: "the view holds some partitions and cannot tell which one a key is in, since a mapping changes keys, the partitions have grown, " +
		"or producers route in different ways; a read of a key that it lacks therefore fails",
}

var partialTable = log.Warning{
	Code:    log.WarnPartial,
	Message: "the log had lost its start when the view was loaded, so the rows that were last written there are missing",
}

var missedDeletes = log.Warning{
	Code: log.WarnMissedDeletes,
	Message: "keys need a header to be read, such as their schema's ID, and a tombstone lacks it, so a deleted row may still show; " +
		"delete the key again with the key's serializer, which adds the header",
}
