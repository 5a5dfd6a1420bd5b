package integration

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

//go:embed testdata/PulsarPeer.java
var pulsarPeerSource string

// javaRequest asks for the writes, or with none, for the rows of a new TableView.
type javaRequest struct {
	Topic       string      `json:"topic"`
	Schema      string      `json:"schema"`
	Batched     bool        `json:"batched"`
	Compression string      `json:"compression"`
	Writes      []javaWrite `json:"writes,omitempty"`
}

type javaWrite struct {
	Key   string  `json:"key"`
	Value *string `json:"value"`
}

type javaAnswer struct {
	Partitions []int // of each write
	Rows       map[string]string
	Error      string
}

// javaPeer is one JVM that serves a test and its subtests.
type javaPeer struct {
	mu       sync.Mutex
	requests *json.Encoder
	answers  *bufio.Reader
}

func startJavaPeer(t *testing.T, p *broker.Pulsar) *javaPeer {
	t.Helper()
	classPath, err := p.ClassPath().Compile(t.Context(), "PulsarPeer", pulsarPeerSource)
	if err != nil {
		t.Fatal(err)
	}
	cmd := classPath.Command(t.Context(), slices.Concat(jvm.Quick, broker.PulsarOpens()), "PulsarPeer", p.URL())
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the context kills it
	return &javaPeer{requests: json.NewEncoder(input), answers: bufio.NewReader(output)}
}

func (j *javaPeer) ask(t *testing.T, request javaRequest) (answer javaAnswer) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	err := j.requests.Encode(request)
	for err == nil {
		var line string
		if line, err = j.answers.ReadString('\n'); strings.HasPrefix(line, "{") {
			err = json.Unmarshal([]byte(line), &answer)
			break
		}
		t.Log("the JVM says:", line)
	}
	if err != nil || answer.Error != "" {
		t.Fatalf("Java on %s: %v %s", request.Topic, err, answer.Error)
	}
	return answer
}

type javaUser struct {
	Name string `json:"name"`
	Age  int    `json:"age"`
}

// String spells the user as PulsarPeer.java does.
func (u javaUser) String() string { return fmt.Sprint(u.Age, " ", u.Name) }

// sharedTable is a topic that Java and tabled both write, and what it should hold.
type sharedTable[V any] struct {
	t       *testing.T
	java    *javaPeer
	request javaRequest
	codec   table.Codec[V]
	value   func(n int) V
	log     log.Log

	writes int
	want   map[string]string
}

// plan notes a write to each key in want, and hands it on. A key that
// starts with a dash is deleted.
func (s *sharedTable[V]) plan(keys []string, write func(key string, value *V)) {
	for _, key := range keys {
		if key, isDelete := strings.CutPrefix(key, "-"); isDelete {
			delete(s.want, key)
			write(key, nil)
			continue
		}
		s.writes++
		value := s.value(s.writes)
		s.want[key] = fmt.Sprint(value)
		write(key, &value)
	}
}

func (s *sharedTable[V]) javaWrites(keys ...string) (partitions []int) {
	s.t.Helper()
	request := s.request
	s.plan(keys, func(key string, value *V) {
		write := javaWrite{Key: key}
		if value != nil {
			write.Value = new(fmt.Sprint(*value))
		}
		request.Writes = append(request.Writes, write)
	})
	return s.java.ask(s.t, request).Partitions
}

// wePatch writes one patch.
func (s *sharedTable[V]) wePatch(ctx context.Context, keys ...string) {
	s.t.Helper()
	patch := table.Patch[V]{Set: map[string]V{}}
	s.plan(keys, func(key string, value *V) {
		if value == nil {
			patch.Delete = append(patch.Delete, key)
		} else {
			patch.Set[key] = *value
		}
	})
	if _, err := table.NewWriter(s.log, s.codec, table.WriterOptions{}).Patch(ctx, patch); err != nil {
		s.t.Fatalf("patch %q: %v", keys, err)
	}
}

// weLeaveBarriers ends each partition with what a rejected conditional write leaves.
func (s *sharedTable[V]) weLeaveBarriers(ctx context.Context) {
	s.t.Helper()
	info, err := s.log.Info(ctx)
	if err != nil {
		s.t.Fatal(err)
	}
	for partition := range info.Partitions {
		_, err := s.log.Append(ctx, partition, []log.Record{{Key: []byte("rejected")}}, failingCheck)
		wantPulsarError(s.t, err, errPulsarVeto, "")
	}
}

func (s *sharedTable[V]) openView(ctx context.Context) *table.View[V] {
	s.t.Helper()
	view, err := table.Open(ctx, s.log, s.codec, table.Options{})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = view.Close() })
	return view
}

func (s *sharedTable[V]) checkOurs(ctx context.Context, when string, view *table.View[V]) {
	s.t.Helper()
	if err := view.Refresh(ctx); err != nil {
		s.t.Fatalf("%s: %v", when, err)
	}
	got := map[string]string{}
	for row, err := range view.Scan(ctx, table.Range{}) {
		if err != nil {
			s.t.Fatalf("%s: %v", when, err)
		}
		got[row.Key] = fmt.Sprint(row.Value)
	}
	if !maps.Equal(got, s.want) {
		s.t.Errorf("%s our view has\n%.30q, want\n%.30q", when, got, s.want)
	}
}

// checkBoth checks a new view of each kind.
func (s *sharedTable[V]) checkBoth(ctx context.Context, when string) {
	s.t.Helper()
	if got := s.java.ask(s.t, s.request).Rows; !maps.Equal(got, s.want) {
		s.t.Errorf("%s Java's TableView has\n%.30q, want\n%.30q", when, got, s.want)
	}
	s.checkOurs(ctx, when, s.openView(ctx))
}

// agreeOn returns a test in which Java makes a topic of its schema, and then
// both sides overwrite and delete each other's keys.
func agreeOn[V any](codec table.Codec[V], value func(int) V) func(*testing.T, *broker.Pulsar, *javaPeer, javaRequest) {
	return func(t *testing.T, p *broker.Pulsar, java *javaPeer, request javaRequest) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		s := &sharedTable[V]{t: t, java: java, request: request, codec: codec, value: value, want: map[string]string{}}
		// In batches of five, compaction takes the first, a middle and the last
		// slot, and whole batches.
		s.javaWrites(strings.Fields("a b c d e  f g h i j  a c e é 鍵  f g h i j  -b -g -never back -back  back -j")...)

		cfg := harnessConfig(p, request.Topic)
		cfg.TrustEncoding = request.Schema == "json"
		cfg.Compression = pulsar.Compression(strings.ToLower(request.Compression))
		s.log = openUntilCleanup(t, cfg)
		tailing := s.openView(ctx)
		s.checkOurs(ctx, "after Java's writes", tailing)

		s.wePatch(ctx, "a", "-c", "ours", "😀", "doomed", "j")
		s.wePatch(ctx, "-é")
		s.wePatch(ctx, "alone")
		s.javaWrites("ours", "-doomed")
		s.checkBoth(ctx, "before compaction")

		if err := p.Compact(ctx, request.Topic); err != nil {
			t.Fatal(err)
		}
		s.checkBoth(ctx, "after compaction")

		s.javaWrites("b", "-alone")
		s.wePatch(ctx, "-a", "c")
		s.weLeaveBarriers(ctx)
		s.checkBoth(ctx, "with a tail after compaction")
		s.checkOurs(ctx, "after tailing it all", tailing)

		// Only now does our view depend on the compacted form alone.
		if err := p.Trim(ctx, request.Topic); err != nil {
			t.Fatal(err)
		}
		s.checkBoth(ctx, "with the raw log trimmed")
	}
}

func TestAgreesWithJavaTableView(t *testing.T) {
	p := sharedPulsar(t)
	java := startJavaPeer(t, p)
	namespace := "public/" + topicName(t)
	policies := `{"compaction_threshold":1000000000,"retention_policies":{"retentionTimeInMinutes":-1,"retentionSizeInMB":100}}`
	if _, err := p.Admin(t.Context(), http.MethodPut, "namespaces/"+namespace, []byte(policies)); err != nil {
		t.Fatal(err)
	}
	text := func(n int) string { return fmt.Sprint(n, strings.Repeat(` "größe" <值>`, 20)) }
	schemas := map[string]func(*testing.T, *broker.Pulsar, *javaPeer, javaRequest){
		"string": agreeOn(table.String(), text),
		// The values take in zero, both signs and the ends of the range.
		"int32": agreeOn(table.Int32(), func(n int) int32 {
			return [...]int32{int32(n), 0, math.MinInt32 + int32(n), math.MaxInt32 - int32(n)}[n%4]
		}),
		"int64": agreeOn(table.Int64(), func(n int) int64 {
			return [...]int64{int64(n), 0, math.MinInt64 + int64(n), math.MaxInt64 - int64(n)}[n%4]
		}),
		"json": agreeOn(table.JSON[javaUser](), func(n int) javaUser { return javaUser{Name: text(n), Age: n} }),
	}
	for i, compression := range []string{"NONE", "LZ4", "ZLIB", "ZSTD", "SNAPPY"} {
		for j, batched := range []bool{false, true} {
			// Each width of integer meets each compression, and both kinds of entry.
			for _, schema := range []string{"string", []string{"int32", "int64"}[(i+j)%2], "json"} {
				t.Run(fmt.Sprintf("%s,%s,batched=%t", schema, compression, batched), func(t *testing.T) {
					t.Parallel()
					topic := "persistent://" + namespace + "/" + topicName(t)
					schemas[schema](t, p, java, javaRequest{Topic: topic, Schema: schema, Batched: batched, Compression: compression})
				})
			}
		}
	}

	t.Run("routing", func(t *testing.T) {
		t.Parallel()
		routesAsJava(t, p, java)
	})
}

// routesAsJava takes a count of partitions, and keys, on which the Go client's
// own "Java" hash differs from Java's.
func routesAsJava(t *testing.T, p *broker.Pulsar, java *javaPeer) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	const partitions = 3
	cfg := harnessConfig(p, "persistent://public/default/"+topicName(t))
	if err := pulsar.Create(ctx, cfg, log.CreateOptions{Partitions: partitions}); err != nil {
		t.Fatal(err)
	}
	s := &sharedTable[string]{
		t: t, java: java, request: javaRequest{Topic: cfg.Topic, Schema: "bytes", Batched: true, Compression: "NONE"},
		codec: table.String(), value: func(n int) string { return fmt.Sprint("v", n) }, log: openUntilCleanup(t, cfg), want: map[string]string{},
	}
	keys := []string{"polygenelubricants" /* its hash is the least int32 */, "a\x00b", " ", "\uffff", strings.Repeat("ß", 1000)}
	for i := range 20 {
		keys = append(keys, fmt.Sprint("customer-", i), fmt.Sprint("é", i), fmt.Sprint("鍵", i), fmt.Sprint(i, "😀𝄞"))
	}
	theirs := s.javaWrites(keys...)
	var ours []int
	var changes []string
	for i, key := range keys {
		ours = append(ours, s.log.Route(key, partitions))
		changes = append(changes, []string{"", "-"}[i%2]+key)
	}
	if !slices.Equal(ours, theirs) {
		t.Fatalf("we route %.20q to\n%v, and Java to\n%v", keys, ours, theirs)
	}
	s.wePatch(ctx, changes...)
	s.checkBoth(ctx, "before compaction")
	if err := p.Compact(ctx, cfg.Topic); err != nil {
		t.Fatal(err)
	}
	s.checkBoth(ctx, "after compaction")
}
