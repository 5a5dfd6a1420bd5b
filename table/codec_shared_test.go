package table_test

import (
	"testing"
	"time"

	"github.com/tabled/tabled/table"
)

func TestAKeptValueFollowsItsRow(t *testing.T) {
	type account struct {
		Name  string
		Since time.Time
	}
	ctx, lg := patient(t), newLog(t, 1)
	v := must(table.Open(ctx, lg, table.JSON[account](), table.Options{}))
	defer v.Close()
	for _, name := range []string{"first", "second"} {
		check(t, v.WaitFor(ctx, patch(t, lg, rows{"a": `{"Name":"` + name + `"}`})))
		get := func() {
			if got, _, err := v.Get("a"); got.Name != name || err != nil {
				t.Fatalf("the row is %+v, %v, want %s", got, err, name)
			}
		}
		for range 100 {
			get()
		}
		if decoding := testing.AllocsPerRun(100, get); decoding > 1 {
			t.Errorf("a hot get makes %v allocations", decoding)
		}
	}
	check(t, v.WaitFor(ctx, patch(t, lg, nil, "a")))
	if _, found, err := v.Get("a"); found || err != nil {
		t.Errorf("after the delete: %v, %v", found, err)
	}
}

func TestNoCallerChangesAnothersValue(t *testing.T) {
	type order struct{ Lines [1]struct{ Tags []string } }
	ctx, lg := patient(t), newLog(t, 1)
	patch(t, lg, rows{"a": `{"Lines":[{"Tags":["stored"]}]}`})
	v := must(table.Open(ctx, lg, table.JSON[order](), table.Options{}))
	defer v.Close()
	for range 100 {
		got, _, err := v.Get("a")
		if check(t, err); got.Lines[0].Tags[0] != "stored" {
			t.Fatalf("the row is %+v", got)
		}
		got.Lines[0].Tags[0] = "changed"
	}
}
