package providertest_test

import (
	"context"
	"sync"
	"testing"

	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/statestore/providertest"
)

// mapProvider is the least that a provider can be. One on a database would
// replace with UPDATE ... WHERE version = ?.
type mapProvider struct {
	mu     sync.Mutex
	states map[string]statestore.State
}

func newMapProvider(*testing.T) statestore.Provider {
	return &mapProvider{states: map[string]statestore.State{}}
}

func (p *mapProvider) Get(_ context.Context, component string) (statestore.State, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.getLocked(component), nil
}

func (p *mapProvider) Replace(_ context.Context, component string, version int64, values map[string]string) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if found := p.getLocked(component).Version; found != version {
		return statestore.Unset, &statestore.ConflictError{Component: component, Want: version, Found: found}
	}
	p.states[component] = statestore.State{Version: version + 1, Values: values}
	return version + 1, nil
}

func (p *mapProvider) getLocked(component string) statestore.State {
	if state, ok := p.states[component]; ok {
		return state
	}
	return statestore.State{Version: statestore.Unset}
}

func ExampleRun() {
	var t *testing.T // that of your test function
	providertest.Run(t, newMapProvider)
}
