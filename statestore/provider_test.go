package statestore_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/statestore/providertest"
)

// memory is a provider that keeps and returns maps without copying them.
type memory struct {
	mu             sync.Mutex
	states         map[string]statestore.State
	writes         map[string]int64
	gets, replaces int
}

func newMemory() *memory {
	return &memory{states: map[string]statestore.State{}, writes: map[string]int64{}}
}

func (m *memory) state(name string) statestore.State {
	if state, ok := m.states[name]; ok {
		return state
	}
	return statestore.State{Version: unset}
}

func (m *memory) put(name string, v values) int64 {
	m.states[name] = statestore.State{Version: m.writes[name], Values: v}
	m.writes[name]++
	return m.states[name].Version
}

func (m *memory) expect(name string, version int64) error {
	if found := m.state(name).Version; found != version {
		return &statestore.ConflictError{Component: name, Want: version, Found: found}
	}
	return nil
}

func (m *memory) Get(_ context.Context, name string) (statestore.State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gets++
	return m.state(name), nil
}

func (m *memory) Replace(_ context.Context, name string, version int64, v values) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replaces++
	if err := m.expect(name, version); err != nil {
		return unset, err
	}
	return m.put(name, v), nil
}

func (m *memory) Remove(_ context.Context, name string, version int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.expect(name, version)
	if err == nil {
		delete(m.states, name)
	}
	return err
}

func (m *memory) Components(context.Context) (names []string, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.states {
		names = append(names, name)
	}
	return names, nil
}

type patcher struct{ *memory }

func (m *patcher) Patch(_ context.Context, name string, p patch) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.put(name, p.Apply(m.state(name).Values)), nil
}

// minimal hides a provider's optional interfaces.
type minimal struct{ statestore.Provider }

// storeProvider lets the suite run on a store's cluster scope.
type storeProvider struct{ *statestore.Store }

func (s storeProvider) Get(ctx context.Context, name string) (statestore.State, error) {
	return s.Component(name).Get(ctx, cluster)
}

func (s storeProvider) Replace(ctx context.Context, name string, version int64, v values) (int64, error) {
	return s.Component(name).Replace(ctx, cluster, version, v)
}

func (s storeProvider) Patch(ctx context.Context, name string, p patch) (int64, error) {
	return s.Component(name).Patch(ctx, cluster, p)
}

func (s storeProvider) Remove(ctx context.Context, name string, version int64) error {
	return s.Component(name).RemoveIf(ctx, cluster, version)
}

func (s storeProvider) Components(ctx context.Context) ([]string, error) {
	return s.Store.Components(ctx, cluster)
}

func TestConformance(t *testing.T) {
	for name, provider := range map[string]func(*testing.T) statestore.Provider{
		"minimal": func(*testing.T) statestore.Provider { return minimal{newMemory()} },
		"patcher": func(*testing.T) statestore.Provider { return &patcher{newMemory()} },
		"log": func(t *testing.T) statestore.Provider {
			return storeProvider{open(t, statestore.Config{Cluster: newLog(t, 3)})}
		},
	} {
		t.Run(name, func(t *testing.T) { providertest.Run(t, provider) })
	}
}

func TestAPatcherIsUsedDirectly(t *testing.T) {
	m := &patcher{newMemory()}
	c := open(t, statestore.Config{LocalProvider: m}).Component("c")
	must(c.Patch(t.Context(), local, patch{"a": new("1")}))
	if m.gets != 0 || m.replaces != 0 {
		t.Errorf("the patch made %d gets and %d replaces, want none", m.gets, m.replaces)
	}
	wantState(t, c, local, 0, values{"a": "1"})
}

// meddler runs a function ahead of each Replace, and fails with its error.
type meddler struct {
	statestore.Provider
	before func() error
}

func (m meddler) Replace(ctx context.Context, name string, version int64, v values) (int64, error) {
	if err := m.before(); err != nil {
		return unset, err
	}
	return m.Provider.Replace(ctx, name, version, v)
}

func TestThePatchLoop(t *testing.T) {
	m, tries := newMemory(), 0
	meddle := func() error {
		if tries > 2 {
			return nil
		}
		m.put("c", values{"theirs": "1"})
		return m.expect("c", unset)
	}
	c := open(t, statestore.Config{LocalProvider: meddler{m, func() error { tries++; return meddle() }}}).Component("c")

	must(c.Patch(t.Context(), local, patch{"mine": new("1")}))
	wantState(t, c, local, 2, values{"mine": "1", "theirs": "1"})

	tries, meddle = 0, func() error { return errors.Join(log.ErrUnknownOutcome, &statestore.ConflictError{}) }
	wantErr(t, errOf(c.Patch(t.Context(), local, patch{"mine": nil})), log.ErrUnknownOutcome)
	if tries != 1 {
		t.Errorf("a write of unknown outcome was tried %d times", tries)
	}

	ctx, cancel := context.WithCancel(t.Context())
	meddle = func() error { cancel(); return &statestore.ConflictError{} }
	wantErr(t, errOf(c.Patch(ctx, local, patch{"mine": nil})), context.Canceled)
}

func TestWhatAProviderLacksIsUnsupported(t *testing.T) {
	ctx := t.Context()
	s := open(t, statestore.Config{LocalProvider: minimal{newMemory()}})
	must(s.Component("c").Set(ctx, local, values{"a": "1"}))
	wantErr(t, s.Component("c").Remove(ctx, local), errors.ErrUnsupported)
	wantErr(t, errOf(s.Components(ctx, local)), errors.ErrUnsupported)
	wantErr(t, errOf(s.Events(ctx, local, log.Position{}, log.EventID{}, 0)), errors.ErrUnsupported)
	wantState(t, s.Component("c"), local, 0, values{"a": "1"})
}
