package integration

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

var errKafkaVeto = errors.New("veto")

func kafkaPass(context.Context, log.Position) error { return nil }
func kafkaVeto(context.Context, log.Position) error { return errKafkaVeto }

// newTransactionalTopic returns a topic whose transactional IDs start with its
// name, and the faults of one kind of its requests.
func newTransactionalTopic(t *testing.T, key kmsg.Key) (*kafkaTopic, *requestFaults) {
	t.Helper()
	faults := &requestFaults{key: key, hangUp: true, held: make(chan func(), 1)}
	return newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}).reopen(func(cfg *kafka.Config) {
		cfg.Transactions, cfg.TransactionalIDPrefix = true, cfg.Topic+"/"
		cfg.Dial, cfg.WriteTimeout = faults.dial, 2*time.Minute
	}), faults
}

// writeIf wants an append to give an error, which may be nil, and to be sure of
// its outcome unless that is the error.
func (k *kafkaTopic) writeIf(ctx context.Context, text string, check log.Check, want error) {
	k.t.Helper()
	_, err := k.Append(ctx, 0, kafkaRecords(text), check)
	if !errors.Is(err, want) || errors.Is(err, log.ErrUnknownOutcome) != errors.Is(want, log.ErrUnknownOutcome) {
		k.t.Fatalf("Append of %s = %v, want %v", text, err, want)
	}
}

// transaction returns what the coordinator has for the topic's one ID.
func (k *kafkaTopic) transaction() kadm.DescribedTransaction {
	k.t.Helper()
	admin := kadm.NewClient(k.franz())
	listed, err := admin.ListTransactions(k.t.Context(), nil, nil)
	k.check(err)
	ids := slices.DeleteFunc(listed.TransactionalIDs(), func(id string) bool { return !strings.HasPrefix(id, k.cfg.TransactionalIDPrefix) })
	if len(ids) != 1 {
		k.t.Fatalf("the IDs with the prefix are %q, want one", ids)
	}
	described, err := admin.DescribeTransactions(k.t.Context(), ids...)
	k.check(errors.Join(err, described[ids[0]].Err))
	return described[ids[0]]
}

func TestKafkaConditionalIsOptIn(t *testing.T) {
	t.Parallel()
	k, ctx := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}), t.Context()
	if _, err := k.Append(ctx, 0, kafkaRecords("k=refused"), kafkaPass); !errors.Is(err, log.ErrRefused) {
		t.Fatalf("Append with a check = %v", err)
	}
	asked := k.Transactional()
	for lg, want := range map[log.Log]bool{k.Log: false, asked: true} {
		if info, err := lg.Info(ctx); err != nil || info.Conditional != want {
			t.Errorf("Info = %+v, %v; want Conditional %v", info, err, want)
		}
	}
	if _, err := asked.Append(ctx, 0, kafkaRecords("k=rejected"), kafkaVeto); !errors.Is(err, errKafkaVeto) {
		t.Fatalf("Append with a check that fails = %v", err)
	}
	k.want(log.Position{})

	// This is why: a consumer at the default isolation takes the write for stored.
	brief, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if got := k.franz(kgo.ConsumeTopics(k.cfg.Topic)).PollFetches(brief).Records(); len(got) != 1 || string(got[0].Value) != "rejected" {
		t.Errorf("a read-uncommitted consumer got %v", got)
	}

	k.check(asked.Close())
	if _, err := k.Info(ctx); !errors.Is(err, log.ErrClosed) {
		t.Errorf("after closing the other, Info = %v", err)
	}
}

func TestKafkaConditionalKeepsItsEpochWhileAllIsAnswered(t *testing.T) {
	t.Parallel()
	k, _ := newTransactionalTopic(t, kmsg.Produce)
	k.writeIf(t.Context(), "k=1", kafkaPass, nil)
	first := k.transaction()
	k.writeIf(t.Context(), "k=2", kafkaVeto, errKafkaVeto)
	k.writeIf(t.Context(), "k=3", kafkaPass, nil)
	if last := k.transaction(); last.ProducerEpoch != first.ProducerEpoch || last.TimeoutMillis != 10_000 {
		t.Errorf("the transactional ID went from %+v to %+v", first, last)
	}
	k.want(log.Position{}, "k=1", "k=3")
}

func TestKafkaConditionalLateCommit(t *testing.T) {
	t.Parallel()
	k, faults := newTransactionalTopic(t, kmsg.EndTxn)
	faults.holdNext.Store(true)
	k.writeIf(t.Context(), "k=1", kafkaPass, nil)

	// The first attempt at that commit arrives while the next batch is checked.
	k.writeIf(t.Context(), "k=rejected", func(context.Context, log.Position) error {
		(<-faults.held)()
		return errKafkaVeto
	}, errKafkaVeto)
	k.want(log.Position{}, "k=1")
}

func TestKafkaConditionalLateProduce(t *testing.T) {
	t.Parallel()
	k, faults := newTransactionalTopic(t, kmsg.Produce)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	faults.holdNext.Store(true)
	faults.beforeNext.Store(new(func() { cancel() }))
	k.writeIf(ctx, "k=abandoned", kafkaPass, context.Canceled)

	// It arrives in the next transaction, just ahead of the real batch.
	faults.beforeNext.Store(new(<-faults.held))
	k.writeIf(t.Context(), "k=real", kafkaPass, nil)
	k.want(log.Position{}, "k=real")
}

func TestKafkaConditionalLostAnswers(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.FindCoordinator, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn} {
		t.Run(key.Name(), func(t *testing.T) {
			k, faults := newTransactionalTopic(t, key)
			faults.loseResponses.Store(2)
			k.writeIf(t.Context(), "k=1", kafkaPass, nil)
			if left := faults.loseResponses.Load(); left >= 0 {
				t.Fatalf("only %d requests were made", 2-left)
			}
			faults.loseResponses.Store(2)
			k.writeIf(t.Context(), "k=2", kafkaVeto, errKafkaVeto)
			k.writeIf(t.Context(), "k=3", kafkaPass, nil)
			k.want(log.Position{}, "k=1", "k=3")
		})
	}
}

func TestKafkaConditionalUnknownOutcome(t *testing.T) {
	t.Parallel()
	k, faults := newTransactionalTopic(t, kmsg.EndTxn)

	// The commit arrives, and the caller gives up before any answer does.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	faults.loseResponses.Store(2)
	faults.beforeNext.Store(new(func() { faults.beforeNext.Store(new(func() { cancel() })) }))
	k.writeIf(ctx, "k=stored", kafkaPass, log.ErrUnknownOutcome)
	faults.loseResponses.Store(0)
	at := k.want(log.Position{}, "k=stored")

	// The commit arrives, and its repeat is fenced, which is no proof of an abort.
	faults.loseResponses.Store(1)
	faults.beforeNext.Store(new(func() { faults.beforeNext.Store(new(k.fence)) }))
	k.writeIf(t.Context(), "k=once", kafkaPass, log.ErrUnknownOutcome)
	k.writeIf(t.Context(), "k=next", kafkaPass, nil)
	k.want(at, "k=once", "k=next")
}

// fence does to the topic's transactional ID what a timeout does.
func (k *kafkaTopic) fence() {
	k.t.Helper()
	_, _, err := k.franz(kgo.TransactionalID(k.transaction().TxnID)).ProducerID(k.t.Context())
	k.check(err)
}

func TestKafkaConditionalStartsALostTransactionAgain(t *testing.T) {
	t.Parallel()
	k, faults := newTransactionalTopic(t, kmsg.Produce)
	var checked []int64
	k.writeIf(t.Context(), "k=1", func(_ context.Context, before log.Position) error {
		if checked = append(checked, before.Offset(0).Int64()); len(checked) == 1 {
			k.fence()
		}
		return nil
	}, nil)
	if !slices.Equal(checked, []int64{0, 2}) {
		t.Errorf("checked at %v, want before each of two batches", checked)
	}
	k.want(log.Position{}, "k=1")

	k.fence() // while idle
	k.writeIf(t.Context(), "k=2", kafkaPass, nil)
	faults.beforeNext.Store(new(k.fence))
	k.writeIf(t.Context(), "k=3", kafkaPass, nil)
	k.want(log.Position{}, "k=1", "k=2", "k=3")
}

func TestKafkaConditionalOutlastsAnOpenTransaction(t *testing.T) {
	t.Parallel()
	k, _ := newTransactionalTopic(t, kmsg.Produce)
	view, other := k.view(table.Options{}), k.franz(kgo.TransactionalID(k.cfg.Topic), kgo.TransactionTimeout(2*time.Minute))
	k.check(other.BeginTransaction())
	k.check(other.ProduceSync(t.Context(), kgo.KeyStringRecord("other", "1")).FirstErr())
	checks := 0
	k.writeIf(t.Context(), "k=1", func(ctx context.Context, before log.Position) error {
		if checks++; checks == 2 {
			k.check(other.EndTransaction(t.Context(), kgo.TryCommit))
		}
		return view.WaitFor(ctx, before)
	}, nil)
	if checks < 2 {
		t.Error("the check passed an open transaction")
	}
	view.refresh().wantRows("k=1", "other=1")
}

func TestKafkaConditionalLeavesNoTransactionOpen(t *testing.T) {
	t.Parallel()
	k, _ := newTransactionalTopic(t, kmsg.Produce)
	wantAborted := func(after string) {
		t.Helper()
		if state := k.transaction().State; state == "Ongoing" || strings.Contains(state, "Commit") {
			t.Errorf("after %s, the transaction is %s", after, state)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	k.writeIf(ctx, "k=cancelled", func(context.Context, log.Position) error { cancel(); return nil }, context.Canceled)
	wantAborted("a cancellation")

	func() {
		defer func() { _ = recover() }()
		k.writeIf(t.Context(), "k=panicked", func(context.Context, log.Position) error { panic("check") }, nil)
	}()
	wantAborted("a panic")

	k.writeIf(t.Context(), "k=closed", func(ctx context.Context, _ log.Position) error {
		k.check(k.Close())
		<-ctx.Done()
		return ctx.Err()
	}, log.ErrClosed)
	wantAborted("Close")
	k.reopen(func(*kafka.Config) {}).want(log.Position{})
}

func TestKafkaConditionalNamesARecreatedTopic(t *testing.T) {
	t.Parallel()
	k, _ := newTransactionalTopic(t, kmsg.Produce)
	k.writeIf(t.Context(), "k=old", kafkaPass, nil)
	k.want(log.Position{}, "k=old")
	other := k.reopen(func(*kafka.Config) {})
	_, err := kadm.NewClient(k.franz()).DeleteTopic(t.Context(), k.cfg.Topic)
	k.check(err)
	eventually(t, "the topic is gone", func() bool {
		_, err := other.Info(t.Context())
		return errors.Is(err, log.ErrNotFound)
	})
	k.writeIf(t.Context(), "k=nowhere", kafkaPass, log.ErrNotFound)

	k.check(kafka.Create(t.Context(), k.cfg, log.CreateOptions{}))
	info, err := other.Info(t.Context())
	k.check(err)
	k.writeIf(t.Context(), "k=new", func(_ context.Context, before log.Position) error {
		if before.LogID() != info.ID {
			t.Errorf("checked in log %s, want %s", before.LogID(), info.ID)
		}
		return nil
	}, nil)
	k.want(log.Position{}, "k=new")
}

func TestKafkaConditionalAndCompaction(t *testing.T) {
	t.Parallel()
	k, _ := newTransactionalTopic(t, kmsg.Produce)
	view, ctx := k.view(table.Options{}), t.Context()
	k.writeIf(ctx, "k=1", kafkaPass, nil)
	k.writeIf(ctx, "k=rejected", kafkaVeto, errKafkaVeto)
	last, err := k.Append(ctx, 0, kafkaRecords("k=2"), kafkaPass)
	k.check(err)
	k.writeIf(ctx, "k=rejected", kafkaVeto, errKafkaVeto)

	// Markers and aborted batches are no gap.
	page, err := view.Events(ctx, log.Position{}, last, 0)
	if err != nil || !page.Done || len(page.Events) != 2 {
		t.Fatalf("Events = %+v, %v", page, err)
	}
	k.compact()
	if page, err := view.Events(ctx, log.Position{}, last, 0); !errors.Is(err, table.ErrCompacted) {
		t.Errorf("after compaction, Events = %+v, %v", page, err)
	}
	k.want(log.Position{}, "k=2")
}

func (k securedKafka) testTransactions(t *testing.T) {
	ctx, topic := t.Context(), createHeldTopic(t, k.Kafka, log.CreateOptions{}).Topic
	write := func(user, prefix string) error {
		cfg := k.as(user, topic)
		cfg.Transactions, cfg.TransactionalIDPrefix = true, prefix
		_, err := k.open(t, cfg).Append(ctx, 0, kafkaRecords("k=v"), kafkaPass)
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	acls := kadm.NewACLs().Allow("User:owner", "User:reader").AllowHosts("*").
		TransactionalIDs("granted-").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kmsg.ACLOperationWrite)
	if _, err := kadm.NewClient(client).CreateACLs(ctx, acls); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the granted prefix works", func() bool { return write("owner", "granted-") == nil })
	for want, err := range map[string]error{
		`Write permission on transactional IDs with the prefix "tabled-"`: write("owner", ""),
		"Write permission on the topic":                                   write("reader", "granted-"),
	} {
		if !errors.Is(err, log.ErrDenied) || errors.Is(err, log.ErrUnknownOutcome) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a denial that names the %s", err, want)
		}
	}
}
