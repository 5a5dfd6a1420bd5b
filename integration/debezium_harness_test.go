package integration

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/cdc"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// shop is the database of docs/debezium.md, with its connector. Its methods end
// the test on an error.
type shop struct {
	t       *testing.T
	cluster *broker.Kafka
	db      *cdc.Postgres
	connect *cdc.Connect
}

const shopTopics = "shop.public."

// guideBlocks returns the guide's code blocks in one language.
func guideBlocks(t *testing.T, language string) []string {
	t.Helper()
	blocks := readPage(t, "../docs/debezium.md").blocks(language)
	if blocks == nil {
		t.Fatalf("the guide has no %s", language)
	}
	return blocks
}

// startShop follows the guide, runs setup before the snapshot, and returns once
// each of the tables has a topic.
func startShop(t *testing.T, setup string, tables ...string) *shop {
	t.Helper()
	need(t, cdc.PostgresInstalled())
	s := &shop{t: t, cluster: sharedKafka(t)}
	client, err := kgo.NewClient(kgo.SeedBrokers(s.cluster.Brokers()...))
	s.check(err)
	admin := kadm.NewClient(client)
	var topics []string
	for _, name := range tables {
		topics = append(topics, shopTopics+name)
	}
	t.Cleanup(func() { // the names are fixed, and the test may run again
		_, _ = admin.DeleteTopics(context.WithoutCancel(t.Context()), topics...)
		admin.Close()
	})

	s.db, err = cdc.StartPostgres(t.Context(), "shop")
	s.check(err)
	t.Cleanup(s.db.Stop)
	s.sql(guideBlocks(t, "sql")[0] + setup)

	s.connect, err = cdc.StartConnect(t.Context(), s.cluster)
	s.check(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Connect's log ends:\n%s", s.connect.LogTail())
		}
		s.connect.Stop()
	})
	var connector cdc.Connector
	s.check(json.Unmarshal([]byte(guideBlocks(t, "json")[0]), &connector))
	maps.Copy(connector.Config, map[string]string{
		"database.hostname":  s.db.Host,
		"database.port":      s.db.Port,
		"table.include.list": "public." + strings.Join(tables, ",public."),
		"poll.interval.ms":   "50",
	})
	s.check(s.connect.Add(t.Context(), connector))
	s.await(func() error {
		offsets, err := admin.ListEndOffsets(t.Context(), topics...)
		return errors.Join(err, offsets.Error())
	})
	return s
}

func (s *shop) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) await(try func() error) {
	s.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			s.t.Fatalf("after a minute: %v", err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s *shop) sql(script string) string {
	s.t.Helper()
	rows, err := s.db.SQL(s.t.Context(), "shop", script)
	s.check(err)
	return rows
}

// sqlRow is the JSON text of each column, so that no number is rounded.
type sqlRow map[string]json.RawMessage

// shopTable is a table of the database, and its topic.
type shopTable struct {
	*shop
	name string
	key  []string // columns
	lg   *kafka.Log
}

func (s *shop) table(name string, key ...string) *shopTable {
	s.t.Helper()
	lg, err := kafka.Open(s.t.Context(), kafka.Config{Brokers: s.cluster.Brokers(), Topic: shopTopics + name, Timeout: 20 * time.Second})
	s.check(err)
	s.t.Cleanup(func() { _ = lg.Close() })
	return &shopTable{shop: s, name: name, key: key, lg: lg}
}

// view opens a view in dir, or in memory, with an index on each field.
func (s *shopTable) view(dir string, fields ...string) *table.View[sqlRow] {
	s.t.Helper()
	opts := table.Options{Dir: dir, Mapping: debezium.Mapping(debezium.Options{})}
	for _, field := range fields {
		opts.Indexes = append(opts.Indexes, table.JSONIndex(field, field))
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	view, err := table.Open(ctx, s.lg, table.JSON[sqlRow](), opts)
	s.check(err)
	s.t.Cleanup(func() { _ = view.Close() })
	return view
}

// selectAll returns the rows of SELECT *, as PostgreSQL writes them in JSON,
// by the key that a view should have them under.
func (s *shopTable) selectAll(where string) map[string]sqlRow {
	s.t.Helper()
	rows := map[string]sqlRow{}
	query := fmt.Sprintf("SELECT json_build_object('key', ARRAY[%s::text], 'row', t) FROM (SELECT * FROM %s WHERE %s) t",
		strings.Join(s.key, "::text, "), s.name, where)
	for line := range strings.Lines(s.sql(query)) {
		var selected struct {
			Key []string
			Row sqlRow
		}
		s.check(json.Unmarshal([]byte(line), &selected))
		s.respell(selected.Row)
		rows[debezium.Key(selected.Key...)] = selected.Row
	}
	if len(rows) == 0 {
		s.t.Fatalf("%s selects nothing, so proves nothing", query)
	}
	return rows
}

// respell rewrites the two types that a view spells otherwise than PostgreSQL:
// bytea is in base64, and timestamptz has six digits and a Z.
func (s *shop) respell(row sqlRow) {
	s.t.Helper()
	if digits, ok := strings.CutPrefix(string(row["label"]), `"\\x`); ok {
		label, err := hex.DecodeString(strings.TrimSuffix(digits, `"`))
		s.check(err)
		row["label"] = fmt.Appendf(nil, "%q", base64.StdEncoding.EncodeToString(label))
	}
	if bytes.HasPrefix(row["sent"], []byte(`"`)) {
		var sent time.Time
		s.check(json.Unmarshal(row["sent"], &sent))
		row["sent"] = sent.UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000000Z"`)
	}
}

// differ returns an error unless a view's rows are the database's.
func differ(rows iter.Seq2[table.Row[sqlRow], error], want map[string]sqlRow) error {
	want = maps.Clone(want)
	wrong := map[string]error{} // one example for each column
	for row, err := range rows {
		if err != nil {
			return err
		}
		selected, ok := want[row.Key]
		if !ok {
			return fmt.Errorf("the view has row %s, and the database does not", row.Key)
		}
		delete(want, row.Key)
		if len(row.Value) != len(selected) {
			return fmt.Errorf("row %s has the columns %v", row.Key, slices.Sorted(maps.Keys(row.Value)))
		}
		for column, value := range selected {
			if got := row.Value[column]; canonicalJSON(got) != canonicalJSON(value) {
				wrong[column] = fmt.Errorf("row %s has %s = %.200s, and the database %.200s", row.Key, column, got, value)
			}
		}
	}
	if len(want) > 0 {
		return fmt.Errorf("the view lacks the rows %v", slices.Sorted(maps.Keys(want)))
	}
	return errors.Join(slices.Collect(maps.Values(wrong))...)
}

// canonicalJSON evens out spaces, escapes and the order of fields. Numbers keep
// their text.
func canonicalJSON(text json.RawMessage) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err.Error()
	}
	canonical, _ := json.Marshal(value) // it was JSON
	return string(canonical)
}

// awaitEqual waits until a running view equals the table.
func (s *shopTable) awaitEqual(view *table.View[sqlRow]) {
	s.t.Helper()
	want := s.selectAll("true")
	s.await(func() error { return differ(view.Scan(s.t.Context(), table.Range{}), want) })
}

func (s *shopTable) configure(settings map[string]string) {
	s.t.Helper()
	s.check(alterKafkaTopic(s.t.Context(), s.cluster, shopTopics+s.name, settings))
}

// topicCensus is what another client than tabled finds in a topic.
type topicCensus struct {
	written, records, tombstones int64
}

func (s *shopTable) census() (c topicCensus) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.cluster.Brokers()...), kgo.ConsumeTopics(shopTopics+s.name),
		kgo.FetchMaxWait(50*time.Millisecond))
	s.check(err)
	defer client.Close()
	offsets, err := kadm.NewClient(client).ListEndOffsets(ctx, shopTopics+s.name)
	s.check(errors.Join(err, offsets.Error()))
	ends := map[int32]int64{}
	offsets.Each(func(end kadm.ListedOffset) {
		ends[end.Partition] = end.Offset
		c.written += end.Offset
	})
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		s.check(fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset < ends[r.Partition] {
				c.records++
			}
			if r.Value == nil {
				c.tombstones++
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return c
}
