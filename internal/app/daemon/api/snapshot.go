package api

import (
	"github.com/tabled/tabled/table"
)

// SnapshotType is the content type of a snapshot's stream.
const SnapshotType = "application/vnd.tabled.snapshot"

// Snapshots is the answer that lists a table's stored snapshots.
type Snapshots struct {
	// To is where they are written, or empty if the daemon writes none.
	To        string               `json:"to,omitzero"`
	Snapshots []table.SnapshotInfo `json:"snapshots"`
}
