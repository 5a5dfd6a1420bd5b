package statestore

import "context"

// SessionOptions configure a [Session]. The zero value works.
type SessionOptions struct {
	// Rebase commits a scope that was only patched onto its latest state, where
	// it would conflict. Use it only if no patched value follows from a read.
	Rebase bool
}

// Session caches the writes of one component until it commits. Its first use of
// a scope reads the state, and from then on it sees that state and its own
// writes. After Commit or Rollback it starts afresh. A Session holds no lock and
// needs no closing. It is not safe for concurrent use.
type Session struct {
	component *Component
	opts      SessionOptions
	drafts    map[Scope]*draft
}

// draft is a scope as a session sees it.
type draft struct {
	State
	backend backend
	base    int64 // the version that was read
	patch   Patch // all the writes in one, or nil once one of them was a set
}

// Begin starts a session.
func (c *Component) Begin(opts SessionOptions) *Session {
	return &Session{component: c, opts: opts, drafts: map[Scope]*draft{}}
}

// Get returns the state as the session sees it. Each cached write adds one to
// the version, which then has a meaning for [Session.Replace] alone.
func (s *Session) Get(ctx context.Context, scope Scope) (State, error) {
	d, err := s.draft(ctx, scope)
	if err != nil {
		return State{}, err
	}
	return State{d.Version, cloneValues(d.Values)}, nil
}

// Set caches values as the whole state.
func (s *Session) Set(ctx context.Context, scope Scope, values map[string]string) error {
	d, err := s.draft(ctx, scope)
	if err == nil {
		err = s.advance(d, cloneValues(values))
	}
	if err == nil {
		d.patch = nil
	}
	return err
}

// Replace is [Session.Set] if the state that the session sees has a version.
// Otherwise it fails with [table.ErrConflict].
func (s *Session) Replace(ctx context.Context, scope Scope, version int64, values map[string]string) error {
	d, err := s.draft(ctx, scope)
	if err != nil {
		return err
	}
	if d.Version != version {
		return &ConflictError{Component: s.component.name, Want: version, Found: d.Version}
	}
	return s.Set(ctx, scope, values)
}

// Clear caches the empty state.
func (s *Session) Clear(ctx context.Context, scope Scope) error { return s.Set(ctx, scope, nil) }

// Patch caches a patch on top of the session's earlier writes. A nil patch is an
// error, and an empty one is no write.
func (s *Session) Patch(ctx context.Context, scope Scope, patch Patch) error {
	if patch == nil {
		return errNilPatch
	}
	d, err := s.draft(ctx, scope)
	if err != nil || len(patch) == 0 {
		return err
	}
	if err = s.advance(d, patch.Apply(d.Values)); err == nil && d.patch != nil {
		patch.copyTo(d.patch)
	}
	return err
}

// Rollback discards what the session has cached.
func (s *Session) Rollback() { clear(s.drafts) }

// Commit stores the session's writes, as one write in each scope, if the state
// that it read there is still the latest. Otherwise it fails with
// [table.ErrConflict]. A scope that was only read is not checked. Whatever the
// result, the session is empty afterwards.
//
// The two scopes are not atomic together. A veto, or a conflict that either has
// already, stops both. Then the cluster scope is written, and only if that is
// surely stored, the local one. If that fails, the error is a [*PartialError].
func (s *Session) Commit(ctx context.Context) error {
	var writes []*write
	for _, scope := range []Scope{Cluster, Local} {
		if d := s.drafts[scope]; d != nil && d.Version != d.base {
			writes = append(writes, s.write(scope, d))
		}
	}
	s.Rollback()
	if len(writes) == 0 {
		return nil
	}
	if s.component.store.closed.Load() {
		return errClosed
	}
	commits := s.component.store.commit(ctx, writes...)
	if last := commits[len(commits)-1]; commits[0].Err == nil && last.Err != nil {
		return &PartialError{last.Err}
	}
	return commits[0].Err
}

func (s *Session) write(scope Scope, d *draft) *write {
	w := &write{backend: d.backend, scope: scope, component: s.component.name, op: OpPatch, patch: d.patch, want: &d.base}
	if d.patch == nil {
		w.op, w.values = OpSet, d.Values
	} else if s.opts.Rebase {
		w.want = nil
	}
	return w
}

func (s *Session) draft(ctx context.Context, scope Scope) (*draft, error) {
	b, err := s.component.backend(scope)
	if err != nil {
		return nil, err
	}
	if s.drafts[scope] == nil {
		state, err := b.get(ctx, s.component.name)
		if err != nil {
			return nil, err
		}
		s.drafts[scope] = &draft{State: state, backend: b, base: state.Version, patch: Patch{}}
	}
	return s.drafts[scope], nil
}

// advance makes values a draft's next state, if they fit.
func (s *Session) advance(d *draft, values map[string]string) error {
	if err := d.backend.fits(s.component.name, values); err != nil {
		return err
	}
	d.State = State{d.Version + 1, values}
	return nil
}
