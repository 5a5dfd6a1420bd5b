package lease

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/tabled/tabled/internal/engine/notify"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Holder describes who has a lease. The zero value is nobody.
type Holder struct {
	Held bool
	// Name is what the holder gave to [Table.Acquire].
	Name  string
	Token Token
	// Deadline is when the lease lapses, unless it is renewed.
	Deadline time.Time
}

// Holder returns who has a lease now.
func (t *Table) Holder(ctx context.Context, name string) (Holder, error) {
	if err := t.view.Refresh(ctx); err != nil {
		return Holder{}, err
	}
	h, _, err := t.read(name)
	return h, err
}

// Observe yields who has a lease, at once and whenever that changes. It may skip a holder who
// has come and gone. While the log is out of reach it sees no renewal, and so reports a lapse.
// An error is the last item.
func (t *Table) Observe(ctx context.Context, name string) iter.Seq2[Holder, error] {
	return func(yield func(Holder, error) bool) {
		changed := notify.NewFlag()
		listener, err := t.view.Listen(ctx, table.WatchOptions{Prefix: name, ChangesOnly: true}, func(table.Change[[]byte], error) { changed.Set() })
		if err != nil {
			yield(Holder{}, err)
			return
		}
		defer listener.Stop()
		for last := (*Holder)(nil); err == nil; {
			var h Holder
			if h, _, err = t.read(name); err != nil {
				break
			}
			if (last == nil || h.Held != last.Held || h.Token != last.Token) && !yield(h, nil) {
				return
			}
			var lapse <-chan time.Time
			if last = &h; h.Held {
				lapse = time.After(time.Until(h.Deadline))
			}
			select {
			case <-changed:
			case <-lapse:
			case <-listener.Done():
				err = listener.Err()
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		yield(Holder{}, err)
	}
}

const formatVersion = 1

// stored is a lease's value.
type stored struct {
	Format int    `json:"lease"`
	Holder string `json:"holder"`
	// Token is nil in the row that acquires the lease, whose version it is.
	Token *Token `json:"token,omitempty"`
}

func (s stored) encode() []byte {
	s.Format = formatVersion
	data, _ := json.Marshal(s) // none of its fields can fail
	return data
}

// read returns a lease as the view has it, with its row's version.
func (t *Table) read(name string) (Holder, log.EventID, error) {
	row, found, err := t.view.Row(name)
	if !found {
		return Holder{}, row.Version, err
	}
	var s stored
	if json.Unmarshal(row.Value, &s) != nil || s.Format != formatVersion || row.Deadline.IsZero() {
		return Holder{}, row.Version, fmt.Errorf("%w: the row %.200q is not a lease of format %d; give leases a table of their own, or upgrade tabled", log.ErrFormat, name, formatVersion)
	}
	return Holder{true, s.Holder, *cmp.Or(s.Token, new(Token(row.Version))), row.Deadline}, row.Version, nil
}
