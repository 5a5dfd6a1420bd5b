// Package statestore keeps the state of named components, such as the cursors
// of a connector: for each, a map of strings with a version.
//
//	states, err := statestore.Open(ctx, statestore.Config{Local: local, Cluster: shared})
//	orders := states.Component("orders-cdc")
//	version, err := orders.Patch(ctx, statestore.Cluster, statestore.Patch{"cursor": new("17"), "old": nil})
//
// That sets "cursor", removes "old", and leaves the other keys as they are.
//
// A component has separate state in each [Scope], and a store needs only the
// scopes that you use. A scope is kept in a log of its own, such as one from
// package log/kafka or log/embedded, or in a [Provider] of yours. In a log, every
// read and write of a [Component] is linearizable across processes, and a write
// stores only the keys that it changes. A [Session] caches writes until it commits.
//
// # Compare and set
//
// [Component.PatchIf] and [Component.Replace] write only if the state still has
// the version that [Component.Get] or an earlier write returned:
//
//	version, err = orders.PatchIf(ctx, statestore.Cluster, version, statestore.Patch{"cursor": new("18")})
//
// Every write makes a new version. So a worker that always passes the version of
// its own last write is fenced off as soon as its successor has written anything.
//
// # Errors of a write
//
// A version that is no longer the latest gives [table.ErrConflict]. A write that
// could never succeed gives [log.ErrRefused]. Only after [log.ErrUnknownOutcome]
// may a failed write have been stored; the store never repeats such a write, so
// read the state to find out.
package statestore
