// Package table keeps a local, ordered table of the latest value of each key in
// a log, and writes to that log.
//
// [Open] loads a [View] and returns when it has caught up. The view then
// follows the log until it is closed. Reads are local and never wait for the
// network. With [Options.Dir] the table is kept on disk, and a restart reads
// only what is new.
//
//	lg, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, Topic: "users"})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{Dir: dir})
//	u, ok, err := users.Get("42")
//
// The log comes from package log/kafka, log/pulsar or log/embedded, or in tests
// from log/memory. Close the view, and then the log.
//
// # Reading
//
// [View.Get] reads one key, [View.GetMany] several as of one moment, and
// [View.Scan] a range. [View.Row] adds the record's partition, offset, time and
// headers. An [Index] finds rows by something other than their key.
//
// [View.Watch] and [View.Listen] give the rows and then every change, with no
// gap and no repeat between the two.
//
// A view never writes to its log. To dump any topic, open it with the codec
// [Bytes] and scan it.
//
// # Writing
//
// A [Writer] appends to the log. Every write returns a position, and
// [View.WaitFor] makes a view, in any process, show that write.
//
//	w := table.NewWriter(lg, table.JSON[User](), table.WriterOptions{})
//	pos, err := w.Put(ctx, "42", u)
//	err = users.WaitFor(ctx, pos)
//
// [Writer.Patch] changes several keys at once, and [Writer.Pipeline] loads many.
// [Writer.PutIf], [Writer.PatchIf] and [Writer.Update] write only if nobody else
// has meanwhile. [WriterOptions] has listeners before and after each commit.
// For a connector's cursors and the like, see package statestore.
//
// # Rows that expire
//
// Pass [TTL] or [Deadline] to a write. Reads hide the row once its deadline has
// passed, and [Writer.Sweep] deletes it. Package lease builds locks and the
// election of a leader on this.
//
// # Choosing what a view holds
//
// [Options.Subset] picks partitions. A [Mapping] then turns each record into a
// row: it can change the key, filter and project. Packages format/debezium and
// format/registry have mappings for change events, Avro and Protobuf. Indexes and
// the [Codec] see the mapped value, as does a [Processor], which keeps state that
// is derived from the rows.
//
// # Many views
//
// [SaveSnapshot] stores a copy of a view, and [Options.Seeds] starts another from
// it. Views in one process can share their memory through a [Pool]. Package
// metrics measures them, and [View.Verify] compares one with its log.
//
// # When the log is out of reach
//
// A view that is ready goes on answering from what it has, and catches up by
// itself. [View.Status] tells its state and when it was last current, and
// [Options.MaxStaleness] makes reads fail instead. [Start] opens a view without
// waiting, and [Options.StartOffline] lets it start from disk alone.
//
// # What a view promises
//
// A view holds the latest value of each key as of its position. It never shows
// part of a batch, and "not ready" is [ErrNotReady], never an absent key. If it
// may have missed a tombstone, it loads the table again beside the old one,
// which goes on answering, and then tells its listeners what changed.
//
// Keys are strings that may hold any bytes, and are ordered by those bytes.
// Callers own everything that they are handed.
package table
