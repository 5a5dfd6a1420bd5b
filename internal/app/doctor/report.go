package doctor

// Options name the repairs to make. The zero value changes nothing.
type Options struct {
	// DeleteOlderSources deletes, by its log key, each value that loses to another
	// source of its row. No row changes: a source is left if its tombstone would
	// change one, and the repair is refused if that holds for all. Where keys have gained
	// or lost a part, it deletes the rows under older keys that newer records replace.
	DeleteOlderSources bool `json:"delete_older_sources,omitzero"`
	// KeepRawLog makes a Pulsar topic keep every record, as a new table does.
	KeepRawLog bool `json:"keep_raw_log,omitzero"`
}

// Report is the outcome of one examination, after any repairs.
type Report struct {
	Table string `json:"table"`
	// Records is how many records a cold start reads, and Rows how many rows they
	// give. Both stop at a hanging transaction.
	Records int64 `json:"records"`
	Rows    int64 `json:"rows"`
	// Findings has the dangers first. It is empty, not nil, for a sound table.
	Findings []Finding `json:"findings"`
	// ReadFlags are those that seem to read the table, if it has no format or one that
	// fails. A word in capitals stands for what the log does not tell.
	ReadFlags []string `json:"read_flags,omitempty"`
	// DeletedSources is how many older sources the repair deleted.
	DeletedSources int64 `json:"deleted_sources"`
}

// Finding is one thing that endangers a table.
type Finding struct {
	// Code is the kind, for programs: one of those below, or a log.WarningCode.
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	// Problem and Cure are for people. Keys in them are quoted.
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
	// Count is how many records or keys are concerned, where that applies.
	Count int64 `json:"count,omitzero"`
}

// The kinds of finding, beside the log's own warnings.
const (
	ShortTombstoneRetention = "short-tombstone-retention"
	HangingTransaction      = "hanging-transaction"
	KeylessRecords          = "keyless-records"
	TwoSources              = "two-sources"
	Backlog                 = "backlog"
	FormatNotSet            = "format-not-set"
	ToastPlaceholders       = "toast-placeholders"
	MixedKeyShapes          = "mixed-key-shapes"
	Truncated               = "truncated"
	NoPrimaryKey            = "no-primary-key"
	NullKeyDeletes          = "null-key-deletes"
	UnreadableRows          = "unreadable-rows"
	MappingStops            = "mapping-stops"
)

// Severity is how much a [Finding] matters.
type Severity string

// The severities.
const (
	// Danger means that rows can be lost, wrong or out of reach.
	Danger Severity = "danger"
	// Warning means that the table is right, but slow to load or not as meant.
	Warning Severity = "warning"
)
