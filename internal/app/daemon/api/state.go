package api

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"github.com/tabled/tabled/statestore"
)

// Components answers GET /v1/state/SCOPE.
type Components struct {
	Components       []string `json:"components" nullable:"false"`
	ComponentsBase64 []Base64 `json:"components_base64,omitempty" doc:"The names that are not UTF-8."`
}

// ComponentsOf returns the body that lists names.
func ComponentsOf(names []string) Components {
	text, binary := splitNames(names)
	return Components{Components: text, ComponentsBase64: binary}
}

// Decode returns the names of both forms, in order.
func (c Components) Decode() []string {
	names := joinNames(c.Components, c.ComponentsBase64)
	slices.Sort(names)
	return names
}

// State answers GET /v1/state/SCOPE/COMPONENT. It is what `state get` prints.
type State struct {
	Version     int64             `json:"version" doc:"It is -1 if the state is not set."`
	State       map[string]string `json:"state"`
	StateBase64 map[string]Base64 `json:"state_base64,omitempty" doc:"The entries that are not UTF-8, with key and value in base64."`
}

// Decode returns the entries of both forms.
func (s State) Decode() (statestore.State, error) {
	state := statestore.State{Version: s.Version, Values: map[string]string{}}
	maps.Copy(state.Values, s.State)
	for encoded, value := range s.StateBase64 {
		key, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return state, fmt.Errorf("the key %.80q of state_base64: %w", encoded, err)
		}
		state.Values[string(key)] = string(value)
	}
	return state, nil
}

// StateVersion answers a write of a component's state. The body of a PUT is an
// object of strings, and that of a PATCH an object of strings and nulls.
type StateVersion struct {
	Version int64 `json:"version" doc:"It is -1 after a removal."`
}
