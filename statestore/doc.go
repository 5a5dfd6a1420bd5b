// Package statestore keeps the state of named components, such as the cursors
// of a connector: for each, a map of strings with a version.
//
//	states, err := statestore.Open(ctx, statestore.Config{Local: local, Cluster: shared})
//	orders := states.Component("orders-cdc")
//	version, err := orders.Patch(ctx, statestore.Cluster, statestore.Patch{"cursor": new("17"), "old": nil})
//
// A component has separate state in each [Scope]. A scope is kept in a log of
// its own, or in a [Provider] of yours. In a log, every read and write of a
// [Component] is linearizable across processes, and a write stores only the keys
// that it changes. A [Session] caches writes until it commits.
//
// # Errors of a write
//
// A version that is no longer the latest gives [table.ErrConflict]. A write that
// could never succeed gives [log.ErrRefused]. Only after [log.ErrUnknownOutcome]
// may a failed write have been stored; the store never repeats such a write, so
// read the state to find out.
package statestore
