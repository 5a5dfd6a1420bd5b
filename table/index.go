package table

// Index finds rows by something other than their key.
type Index struct {
	// Name is unique among the view's indexes.
	Name string
	// Version is any text of yours. When it changes, the index is built afresh.
	Version string
	// Terms returns what a row is found under: none, one or several. The value is
	// lent for the call.
	Terms func(key string, value []byte) ([]string, error)
}

// IndexStatus describes one index.
type IndexStatus struct {
	Name string `json:"name"`
	// Entries counts the pairs of a term and a row.
	Entries int64 `json:"entries"`
	// Skipped counts the rows that lookups cannot find, since they are unreadable
	// or [Index.Terms] failed for them.
	Skipped int64 `json:"skipped"`
}
