// Package tabletest checks tables on any backend: against a model, in fixed
// scenarios, and for leaks.
package tabletest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	// patience bounds one step. Only a step that fails waits so long.
	patience = 2 * time.Minute
	// A broker takes seconds to compact, so compactions go by the count.
	stepsPerCompaction = 50
	minCompactions     = 2
)

// Model takes random steps on a new log of h: writes, compactions, and restarts
// of the log and of a view, which also stays away for a while. Along the way it
// compares a map with the view, with a watch of it, and with views that start
// cold. It compacts once in 50 steps, and at least twice.
//
// The seed fixes the steps, though not their timing, and is logged.
func Model(t *testing.T, h logtest.Harness, seed uint64, steps int) {
	t.Helper()
	t.Logf("seed %d, %d steps", seed, steps)
	m := &model{t: t, h: h, random: rand.New(rand.NewPCG(seed, 0)), rows: map[string]string{}, dir: t.TempDir()}
	m.keys = keysFor(h)
	m.openLog = h.Create(t, log.CreateOptions{Partitions: 1 + m.random.IntN(4)})
	m.startLog()
	defer m.stopLog()

	compactAt := m.random.Perm(steps)[:min(steps, max(steps/stepsPerCompaction, minCompactions))]
	for m.step = 0; m.step <= steps; m.step++ {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		switch {
		case m.step == steps:
			m.checkCold(ctx)
		case slices.Contains(compactAt, m.step):
			h.Compact(t, m.log)
			if m.random.IntN(2) == 0 {
				m.checkCold(ctx)
			}
		default:
			m.takeStep(ctx)
		}
		cancel()
	}
}

type model struct {
	t      *testing.T
	h      logtest.Harness
	random *rand.Rand
	keys   []string
	step   int
	values int

	rows    map[string]string // the truth
	written log.Position

	openLog func() log.Log
	log     log.Log
	writer  *table.Writer[string]

	dir   string
	view  *table.View[string] // nil while it is away
	watch *mirror
}

// keysFor returns few enough keys that most writes replace a row.
func keysFor(h logtest.Harness) []string {
	keys := []string{"a", "a\x00", "a\x00b", "ab", "é", "鍵", strings.Repeat("long", 300)}
	if !h.TextKeysOnly {
		keys = append(keys, "", "\xff", "\xff\xff", "a\xff")
	}
	for i := range 40 {
		keys = append(keys, fmt.Sprint("user/", i), fmt.Sprint("a/prefix/that/many/keys/have/in/common/", i))
	}
	return keys
}

func (m *model) takeStep(ctx context.Context) {
	switch n := m.random.IntN(100); {
	case n < 30:
		key, value := m.key(), m.value()
		m.rows[key] = value
		m.wrote(m.writer.Put(ctx, key, value))
	case n < 42:
		key := m.key()
		delete(m.rows, key)
		m.wrote(m.writer.Delete(ctx, key))
	case n < 60:
		m.patch(ctx)
	case n < 66:
		m.pipeline(ctx)
	case n < 86:
		m.checkView(ctx)
	case n < 94:
		m.stopView()
	case n < 97:
		m.stopLog()
		m.startLog()
	default:
		m.checkCold(ctx)
	}
}

func (m *model) key() string {
	if m.random.IntN(5) == 0 {
		return m.keys[0] // a hot key
	}
	return m.keys[m.random.IntN(len(m.keys))]
}

// value returns the empty value, or one that no other write has.
func (m *model) value() string {
	m.values++
	switch n := m.random.IntN(20); {
	case n == 0 && !m.h.NoEmptyValues:
		return ""
	case n == 1:
		return fmt.Sprint(m.values, strings.Repeat("\x00\xff", m.random.IntN(2000)))
	}
	return fmt.Sprint("v", m.values)
}

func (m *model) patch(ctx context.Context) {
	patch := table.Patch[string]{Set: map[string]string{}}
	for _, i := range m.random.Perm(len(m.keys))[:1+m.random.IntN(12)] {
		if key := m.keys[i]; m.random.IntN(3) == 0 {
			patch.Delete = append(patch.Delete, key)
			delete(m.rows, key)
		} else {
			patch.Set[key] = m.value()
		}
	}
	maps.Copy(m.rows, patch.Set)
	m.wrote(m.writer.Patch(ctx, patch))
}

func (m *model) pipeline(ctx context.Context) {
	pipeline := m.writer.Pipeline(ctx)
	for range 1 + m.random.IntN(150) {
		if key := m.key(); m.random.IntN(4) == 0 {
			delete(m.rows, key)
			m.must("pipelined delete", pipeline.Delete(key))
		} else {
			m.rows[key] = m.value()
			m.must("pipelined put", pipeline.Put(key, m.rows[key]))
		}
	}
	m.wrote(pipeline.Close())
}

func (m *model) wrote(position log.Position, err error) {
	m.t.Helper()
	m.must("write", err)
	m.written = m.written.Merge(position)
}

func (m *model) startLog() {
	m.log = m.openLog()
	m.writer = table.NewWriter(m.log, table.String(), table.WriterOptions{})
}

func (m *model) stopLog() {
	m.stopView()
	if err := m.log.Close(); err != nil {
		m.t.Errorf("step %d: close the log: %v", m.step, err)
	}
}

func (m *model) stopView() {
	if m.view == nil {
		return
	}
	m.watch.stop()
	if err := m.view.Close(); err != nil {
		m.t.Errorf("step %d: close the view: %v", m.step, err)
	}
	m.view, m.watch = nil, nil
}

func (m *model) must(what string, err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("step %d: %s: %v", m.step, what, err)
	}
}
