package integration

import (
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func TestDoctorRepairsARenamedKeyOnKafka(t *testing.T) {
	t.Parallel()
	cluster := sharedKafka(t)
	k, tabled := newKafkaTopic(t, cluster, log.CreateOptions{Partitions: 2}), withTransactions(t, cluster)
	change := func(column, id string, age time.Duration) log.Record {
		key := `{"` + column + `":` + id + `}`
		return log.Record{Key: []byte(key), Value: []byte(`{"after":` + key + `,"source":{"connector":"postgresql"},"op":"c"}`), Time: time.Now().Add(-age)}
	}
	// Row 1 moves to another partition with its new key, and row 2 stays.
	doctorAppend(t, k, 0, change("id", "1", time.Minute), change("id", "2", time.Minute), change("new_id", "2", time.Second))
	doctorAppend(t, k, 1, change("new_id", "1", time.Second))
	tabled.diagnoses(k.cfg.Topic, "mixed-key-shapes", "format-not-set")

	repair := []string{"doctor", k.cfg.Topic, "--format", "debezium", "--delete-older-sources"}
	var report struct {
		Deleted int `json:"deleted_sources"`
	}
	if tabled.decode(&report, append(repair, "--json")...); report.Deleted != 1 {
		t.Errorf("deleted %d sources, want only that of row 1", report.Deleted)
	}
	tabled.fails([]string{"nothing was deleted", `"2"`, "new topic"}, repair...)
	tabled.prints(`{"key":"1","value":"{\"new_id\":1}"}`+"\n"+`{"key":"2","value":"{\"new_id\":2}"}`+"\n", "scan", k.cfg.Topic, "--format", "debezium")
}
