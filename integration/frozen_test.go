package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// This makes the fixtures of positions, when they are missing and tests record.
// The tests that read them need no broker.
func TestFrozenPositionsExist(t *testing.T) {
	for name, harnesses := range map[string]func(*testing.T) []logtest.Harness{
		"embedded-1": func(*testing.T) []logtest.Harness {
			return []logtest.Harness{{
				Create: func(t *testing.T, opts log.CreateOptions) func() log.Log {
					lg, err := embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir(), IfMissing: opts})
					if err != nil {
						t.Fatal(err)
					}
					return func() log.Log { return lg }
				},
				Compact: func(t *testing.T, lg log.Log) {
					if err := lg.(log.Compactor).Compact(t.Context()); err != nil {
						t.Fatal(err)
					}
				},
			}}
		},
		"kafka-2": func(t *testing.T) []logtest.Harness { return []logtest.Harness{kafkaHarness(sharedKafka(t))} },
		"pulsar-2": func(t *testing.T) []logtest.Harness {
			return []logtest.Harness{pulsarHarness(sharedPulsar(t)), trimmingPulsarHarness(sharedPulsar(t))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			compat.File(t, name+".positions", func() (text []byte) {
				for _, h := range harnesses(t) {
					text = append(text, samplePositions(t, h)...)
				}
				return text
			})
			if len(compat.Positions(t, name)) == 0 {
				t.Error("the fixture has no position")
			}
		})
	}
}

// samplePositions returns the IDs of some writes, and a reader's position at its
// first and its last records, before and after a compaction.
func samplePositions(t *testing.T, h logtest.Harness) string {
	lg := h.Create(t, log.CreateOptions{Partitions: 3})()
	defer lg.Close()
	var text strings.Builder
	var last [2]log.Offset
	for n, key := range []string{"a", "b", "c", "b", "c", "d"} {
		records := []log.Record{{Key: []byte(key), Value: []byte("1")}, {Key: []byte(key + key), Value: []byte("1")}}
		id, err := lg.Append(t.Context(), n%2*2, records, nil)
		if err != nil {
			t.Fatal(err)
		}
		last[n%2] = id.Offset
		fmt.Fprintln(&text, "event", id)
	}
	end, err := lg.End(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(&text, "position", end)
	read := func() {
		errDone := errors.New("done")
		first, final := log.Start(end.LogID()), log.Start(end.LogID())
		for n, offset := range last {
			err := lg.Read(t.Context(), log.Position{}, []int{2 * n}, func(b *log.Batch) error {
				if len(b.Records) > 0 && first.Offset(b.Partition) == (log.Offset{}) {
					first = first.With(b.Partition, b.Next, b.Checkpoint)
				}
				if final = final.With(b.Partition, b.Next, b.Checkpoint); b.Exact && b.Next.Compare(offset) > 0 {
					return errDone
				}
				return nil
			})
			if !errors.Is(err, errDone) {
				t.Fatal(err)
			}
		}
		fmt.Fprintf(&text, "position %v\nposition %v\n", first, final)
	}
	read()
	h.Compact(t, lg)
	read()
	return text.String()
}
