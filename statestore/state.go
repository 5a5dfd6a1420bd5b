package statestore

import "maps"

// Scope tells who shares a state.
type Scope string

// The scopes. Neither ever stands in for the other.
const (
	// Local state belongs to one node.
	Local Scope = "local"
	// Cluster state is shared by all nodes.
	Cluster Scope = "cluster"
)

// Unset is the version of a state that was never set, or was removed.
const Unset int64 = -1

// State is a component's state in one scope. The caller owns it.
type State struct {
	// Version is [Unset], or counts writes from 0. The count goes on after a
	// removal, so no version is ever used twice.
	Version int64
	// Values is never nil in a state that the store returns.
	Values map[string]string
}

// Patch is a change to some keys. A nil value removes its key, if it is there.
// Any other is stored, the empty string too. Keys that are not named stay.
type Patch map[string]*string

// Apply returns a copy of values with the patch applied.
func (p Patch) Apply(values map[string]string) map[string]string {
	patched := cloneValues(values)
	for key, value := range p {
		if value == nil {
			delete(patched, key)
		} else {
			patched[key] = *value
		}
	}
	return patched
}

// copyTo adds the patch to dst, with which it then shares no memory.
func (p Patch) copyTo(dst Patch) Patch {
	for key, value := range p {
		if value != nil {
			value = new(*value)
		}
		dst[key] = value
	}
	return dst
}

// cloneValues never returns nil.
func cloneValues(values map[string]string) map[string]string {
	clone := make(map[string]string, len(values))
	maps.Copy(clone, values)
	return clone
}
