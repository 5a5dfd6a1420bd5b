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
// A [Writer] appends to the log. Every write returns a position, and
// [View.WaitFor] makes a view, in any process, show that write.
//
// [Writer.PatchIf] and [Writer.Update] write only if nobody else has meanwhile.
// [WriterOptions] has listeners before and after each commit, and a [Processor]
// keeps state that is derived from the rows.
//
// [View.Watch] and [View.Listen] give the rows and then every change, with no
// gap and no repeat between the two.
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
