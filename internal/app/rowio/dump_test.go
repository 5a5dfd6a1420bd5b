package rowio

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/sampletest"
)

func dumpLine(partition, offset, millis int, key, payload string) string {
	return fmt.Sprintf(`{"topic":"t","partition":%d,"offset":%d,"ts":%d,"key":%q,"payload":%s}`+"\n", partition, offset, millis, key, payload)
}

func TestADumpWhoseFirstPartitionIsNewer(t *testing.T) {
	file, err := os.Open(sampletest.Path(t, "cases/kcat-import-two-partitions/dump.json"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if got, _, err := readAll(file, "", Columns{}); err != nil || got != "acct-3=silver\nacct-1=gold\nacct-2 deleted\n" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestWhichRecordOfADumpWins(t *testing.T) {
	for name, dump := range map[string][]string{
		"the later offset, though its time is earlier": {dumpLine(0, 1, 9, "a", `"loses"`), dumpLine(0, 2, 1, "a", `"wins"`)},
		"the later time":       {dumpLine(0, 0, 2, "a", `"wins"`), dumpLine(1, 9, 1, "a", `null`)},
		"the higher partition": {dumpLine(2, 9, 1, "a", `"loses"`), dumpLine(10, 0, 1, "a", `"wins"`)},
		"any time over none":   {dumpLine(0, 0, 0, "a", `"wins"`), dumpLine(1, 0, -1, "a", `"loses"`)},
		"no superseded record": {dumpLine(0, 0, 9, "a", `"loses"`), dumpLine(1, 0, 5, "a", `"wins"`), dumpLine(0, 1, 1, "a", `null`)},
	} {
		for range 2 {
			slices.Reverse(dump)
			if got, _, err := readAll(strings.NewReader(strings.Join(dump, "")), "", Columns{}); err != nil || got != "a=wins\n" {
				t.Errorf("%s: read %q, %v from %q", name, got, err, dump)
			}
		}
	}
}

func TestADumpPastItsBudgetGivesTheSameRecordsInAnyOrder(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	const partitions, keys = 4, 2000
	random := rand.New(rand.NewPCG(1, 2))
	var lines [partitions][]string
	want, wantTime := map[string]string{}, map[string]int{}
	for p := range partitions {
		last, lastTime := map[string]string{}, map[string]int{}
		for offset := range 3000 {
			key, value, millis := fmt.Sprint(random.IntN(keys)), fmt.Sprintf("%d:%d", p, offset), random.IntN(20)
			payload := `"` + value + `"`
			if random.IntN(5) == 0 {
				value, payload = "", "null"
			}
			lines[p] = append(lines[p], dumpLine(p, offset, millis, key, payload))
			last[key], lastTime[key] = value, millis
		}
		for key, value := range last {
			if lastTime[key] >= wantTime[key] {
				want[key], wantTime[key] = value, lastTime[key]
			}
		}
	}

	var firstOrder []string
	for round := range 4 {
		var dump strings.Builder
		for rest := lines; slices.ContainsFunc(rest[:], func(l []string) bool { return len(l) > 0 }); {
			p := random.IntN(partitions)
			n := min(len(rest[p]), 1+round*1000)
			dump.WriteString(strings.Join(rest[p][:n], ""))
			rest[p] = rest[p][n:]
		}
		rows, err := Open(t.Context(), strings.NewReader(dump.String()), "", Columns{}, 64<<10)
		if err != nil {
			t.Fatal(err)
		}
		got, order := map[string]string{}, []string{}
		record, err := rows.Next()
		for ; err == nil; record, err = rows.Next() {
			got[string(record.Key)], order = string(record.Value), append(order, string(record.Key))
		}
		spilled := rows.(*jsonLines).byRank.file != nil
		if !errors.Is(err, io.EOF) || rows.Close() != nil || !spilled {
			t.Fatalf("round %d: %v; it spilled: %v", round, err, spilled)
		}
		if round == 0 {
			firstOrder = order
		}
		if !maps.Equal(got, want) || !slices.Equal(order, firstOrder) {
			t.Errorf("round %d: the records, or their order, differ", round)
		}
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("the sort left %v, %v", left, err)
	}
}
