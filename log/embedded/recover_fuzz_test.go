package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// specimen is a log that has compacted, closed and active segments.
type specimen struct {
	files    image
	segments []string // the active one is last
	// states are the table after each number of the active segment's batches, and
	// ends the bytes at which those batches end.
	states []rows
	ends   []int
}

// newSpecimens returns one log as a kill leaves it, and as Close does.
func newSpecimens(t *testing.T) [2]specimen {
	fsys := disk.NewMemory()
	lg := open(t, fsys, embedded.Config{Dir: "d", SegmentBytes: 400, ManualCompaction: true})
	write(t, lg, "a=1", "b=1 b=2 b=3", "b=4", "b=5 c=1")
	must(t, lg.Compact(t.Context()))
	var s specimen
	for i := 0; len(s.segments) < 3 || len(s.ends) < 5; i++ {
		before, known := fold(t, lg).rows, len(s.segments)
		write(t, lg, fmt.Sprintf("k%d=1 n=%d k%d", i, i, i-2))
		s.files = capture(t, fsys)
		s.segments = slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(name string) bool { return !strings.HasSuffix(name, ".log") })
		if len(s.segments) != known {
			s.states, s.ends = []rows{before}, []int{0}
		}
		// The file is padded with zeros, and a batch here ends in exactly one.
		end := len(bytes.TrimRight(s.files[s.segments[len(s.segments)-1]], "\x00")) + 1
		s.states, s.ends = append(s.states, fold(t, lg).rows), append(s.ends, end)
	}
	must(t, lg.Close())
	closed := s
	closed.files = capture(t, fsys)
	return [2]specimen{s, closed}
}

// splice replaces cut bytes of one segment, and reports whether the log then
// opens. If it does, it must hold whole batches from the start on, among them
// all that the damage spared, and must go on working.
func (s specimen) splice(t *testing.T, segment, at, cut int, insert []byte) bool {
	name := s.segments[segment%len(s.segments)]
	data := s.files[name]
	at %= len(data) + 1
	cut = min(cut, len(data)-at)
	damaged := slices.Concat([]byte{}, data[:at], insert, data[at+cut:])
	what := fmt.Sprintf("with %x for %d bytes at %d of %s", insert, cut, at, name)

	// The last batch that is still in its place was synced, and so were all before it.
	least := len(s.states) - 1
	if name == s.segments[len(s.segments)-1] {
		for ; least > 0; least-- {
			if from, to := s.ends[least-1], s.ends[least]; to <= len(damaged) && bytes.Equal(damaged[from:to], data[from:to]) {
				break
			}
		}
	}

	ctx, cfg := disk.With(t.Context(), s.files.with(name, append([]byte{}, damaged...)).restore(t)), embedded.Config{Dir: "d", ManualCompaction: true}
	var f follower
	lg, err := embedded.Open(ctx, cfg)
	if err == nil {
		defer lg.Close()
		err = f.read(ctx, lg, nil)
	}
	if errors.Is(err, log.ErrCorrupt) {
		return false
	}
	if err != nil || !slices.ContainsFunc(s.states[least:], func(state rows) bool { return maps.Equal(state, f.rows) }) {
		t.Fatalf("%s the table is %v, %v, want one of %v", what, f.rows, err, s.states[least:])
	}

	write(t, lg, "after=1")
	f.rows["after"] = "1"
	must(t, lg.Close())
	lg, err = embedded.Open(ctx, cfg)
	must(t, err)
	defer lg.Close()
	must(t, lg.Compact(ctx))
	if got := fold(t, lg).rows; !maps.Equal(got, f.rows) {
		t.Fatalf("%s the table is %v after a write and a restart, want %v", what, got, f.rows)
	}
	return true
}

func FuzzRecovery(f *testing.F) {
	f.Add(false, uint8(2), uint16(300), uint16(60_000), []byte{})
	f.Add(false, uint8(2), uint16(90), uint16(2), []byte{0, 0})
	f.Add(true, uint8(2), uint16(310), uint16(0), []byte("junk"))
	f.Add(true, uint8(0), uint16(8), uint16(4), []byte{0x7f, 0xff, 0xff, 0xff})
	var killed, closed specimen
	f.Fuzz(func(t *testing.T, wasClosed bool, segment uint8, at, cut uint16, insert []byte) {
		if killed.files == nil {
			both := newSpecimens(t)
			killed, closed = both[0], both[1]
		}
		s := killed
		if wasClosed {
			s = closed
		}
		s.splice(t, int(segment), int(at), int(cut), insert)
	})
}

// TestRandomDamage is the fuzzer's seeded form. It also moves the log's own bytes
// about, which look more like batches than any others.
func TestRandomDamage(t *testing.T) {
	rounds := 1000
	if effort.Soak() {
		rounds = 50_000
	}
	specimens, random, opened := newSpecimens(t), rand.New(rand.NewPCG(1, 0)), 0
	for range rounds {
		s := specimens[random.IntN(2)]
		last := len(s.segments) - 1
		place := func() int {
			if random.IntN(2) == 0 {
				return s.ends[random.IntN(len(s.ends))]
			}
			return random.IntN(s.ends[len(s.ends)-1])
		}
		insert := make([]byte, random.IntN(100))
		switch random.IntN(3) {
		case 0:
			for i := range insert {
				insert[i] = byte(random.Uint32())
			}
		case 1:
			source := s.files[s.segments[random.IntN(last+1)]]
			from, to := min(place(), len(source)), min(place(), len(source))
			insert = source[min(from, to):max(from, to)]
		}
		cuts := []int{0, len(insert), place(), 1 << 20}
		if s.splice(t, min(random.IntN(2*last+1), last), place(), cuts[random.IntN(len(cuts))], insert) {
			opened++
		}
	}
	if opened < rounds/10 || opened > rounds*9/10 {
		t.Errorf("%d of %d damaged logs opened, so one outcome is hardly tested", opened, rounds)
	}
}
