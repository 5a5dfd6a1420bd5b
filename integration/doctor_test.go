package integration

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	pulsarclient "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/internal/app/doctor"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

// diagnoses wants exactly these findings, each with a cure.
func (c cli) diagnoses(topic string, codes ...string) doctor.Report {
	c.t.Helper()
	var report doctor.Report
	c.decode(&report, "doctor", topic, "--json")
	var got []string
	for _, f := range report.Findings {
		if got = append(got, f.Code); f.Problem == "" || f.Cure == "" {
			c.t.Errorf("a finding lacks its problem or its cure: %+v", f)
		}
	}
	if !slices.Equal(got, codes) {
		c.t.Fatalf("doctor found %q, want %q: %+v", got, codes, report)
	}
	return report
}

func doctorAppend(t *testing.T, lg log.Log, partition int, records ...log.Record) {
	t.Helper()
	if _, err := lg.Append(t.Context(), partition, records, nil); err != nil {
		t.Fatal(err)
	}
}

// plantTwoSources leaves the one row a=new, and a deleted key b, each with an older source.
func plantTwoSources(t *testing.T, lg log.Log) {
	t.Helper()
	older, newer := time.Now().Add(-2*time.Minute), time.Now().Add(-time.Minute)
	doctorAppend(t, lg, 1, log.Record{Key: []byte("a"), Value: []byte("old"), Time: older})
	doctorAppend(t, lg, 0,
		log.Record{Key: []byte("b"), Value: []byte("old"), Time: older},
		log.Record{Key: []byte("a"), Value: []byte("new"), Time: newer})
	doctorAppend(t, lg, 1, log.Record{Key: []byte("b"), Time: newer})
}

// plantBacklog leaves 11,999 superseded records.
func plantBacklog(t *testing.T, lg log.Log) {
	t.Helper()
	for range 12 {
		doctorAppend(t, lg, 0, slices.Repeat(kafkaRecords("k=v"), 1000)...)
	}
}

const rowAfterRepair = `{"key":"a","value":"new"}` + "\n"

func (c cli) repairsTwoSources(topic string) {
	c.t.Helper()
	var report doctor.Report
	if c.decode(&report, "doctor", topic, "--json", "--delete-older-sources"); report.DeletedSources != 2 || len(report.Findings) != 0 {
		c.t.Errorf("the repair gave %+v, want 2 sources deleted and nothing found", report)
	}
	c.prints(rowAfterRepair, "scan", topic)
}

func TestDoctorOnKafka(t *testing.T) {
	t.Parallel()
	cluster := sharedKafka(t)
	for name, test := range map[string]func(*testing.T, cli, *broker.Kafka){
		"Settings":           testDoctorKafkaSettings,
		"HangingTransaction": testDoctorKafkaTransaction,
		"TwoSources":         testDoctorKafkaTwoSources,
		"LogAppendTime":      testDoctorKafkaAppendTime,
		"Backlog":            testDoctorKafkaBacklog,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, kafkaCLI(t, cluster.Brokers()...), cluster)
		})
	}
}

func kafkaTopicWith(t *testing.T, cluster *broker.Kafka, opts log.CreateOptions, settings map[string]string) *kafkaTopic {
	t.Helper()
	k := &kafkaTopic{t: t, cluster: cluster, cfg: kafka.Config{Brokers: cluster.Brokers(), Topic: topicName(t), Timeout: 20 * time.Second, TopicSettings: settings}}
	k.check(kafka.Create(t.Context(), k.cfg, opts))
	return k.reopen(func(*kafka.Config) {})
}

func withTransactions(t *testing.T, cluster *broker.Kafka) cli {
	return kafkaCLI(t, strings.Join(cluster.Brokers(), ",")+"?transactions=on")
}

func testDoctorKafkaSettings(t *testing.T, tabled cli, cluster *broker.Kafka) {
	k := kafkaTopicWith(t, cluster, log.CreateOptions{TombstoneRetention: time.Minute}, map[string]string{"cleanup.policy": "delete", "max.compaction.lag.ms": ""})
	k.check(k.franz().ProduceSync(t.Context(), kgo.StringRecord("no key"), kgo.KeyStringRecord("a", "1")).FirstErr())
	report := tabled.diagnoses(k.cfg.Topic, "keys-expire", "not-compacted", "short-tombstone-retention", "keyless-records")
	if report.Records != 2 || report.Rows != 1 || report.Findings[3].Count != 1 {
		t.Errorf("got %+v, want 2 records, 1 row and 1 record with no key", report)
	}
}

func testDoctorKafkaTransaction(t *testing.T, tabled cli, cluster *broker.Kafka) {
	k, ctx := newKafkaTopic(t, cluster, log.CreateOptions{Partitions: 2}), t.Context()
	k.write("before=1")
	client := k.franz(kgo.TransactionalID(k.cfg.Topic), kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	k.check(client.BeginTransaction())
	k.check(client.ProduceSync(ctx, kgo.KeyStringRecord("open", "1")).FirstErr())
	k.write("after=1")
	report := tabled.diagnoses(k.cfg.Topic, "hanging-transaction")
	if report.Rows != 1 {
		t.Errorf("doctor read %d rows, want the 1 before the transaction", report.Rows)
	}

	// The cure is run as it is printed.
	_, command, _ := strings.Cut(report.Findings[0].Cure, "kafka-transactions.sh ")
	runTool(t, cluster.Java(ctx, "org.apache.kafka.tools.TransactionsCommand", strings.Fields(command)...), "")
	if report = tabled.diagnoses(k.cfg.Topic); report.Rows != 2 {
		t.Errorf("doctor read %d rows after the abort, want 2", report.Rows)
	}
}

func testDoctorKafkaTwoSources(t *testing.T, tabled cli, cluster *broker.Kafka) {
	k := newKafkaTopic(t, cluster, log.CreateOptions{Partitions: 2})
	plantTwoSources(t, k)
	tabled.fails([]string{"nothing was deleted", "transactions=on"}, "doctor", k.cfg.Topic, "--delete-older-sources")
	if report := tabled.diagnoses(k.cfg.Topic, "two-sources"); report.Records != 4 || report.Findings[0].Count != 2 {
		t.Errorf("got %+v, want the 4 records untouched, and 2 keys with two sources", report)
	}
	withTransactions(t, cluster).repairsTwoSources(k.cfg.Topic)
}

func testDoctorKafkaAppendTime(t *testing.T, tabled cli, cluster *broker.Kafka) {
	k := kafkaTopicWith(t, cluster, log.CreateOptions{Partitions: 2}, map[string]string{"message.timestamp.type": "LogAppendTime"})
	doctorAppend(t, k, 0, kafkaRecords("a=old")...)
	doctorAppend(t, k, 1, kafkaRecords("a=new")...)
	withTransactions(t, cluster).fails([]string{"nothing was deleted", "message.timestamp.type"}, "doctor", k.cfg.Topic, "--delete-older-sources")
	tabled.prints(rowAfterRepair, "scan", k.cfg.Topic)
}

func testDoctorKafkaBacklog(t *testing.T, tabled cli, cluster *broker.Kafka) {
	k := newKafkaTopic(t, cluster, log.CreateOptions{})
	plantBacklog(t, k)
	if f := tabled.diagnoses(k.cfg.Topic, "backlog").Findings[0]; f.Count != 11_999 || !strings.Contains(f.Cure, "max.compaction.lag.ms") {
		t.Errorf("got %+v, want 11999 records, and the cleaner's settings", f)
	}
	k.compact()
	tabled.diagnoses(k.cfg.Topic)
}

func TestDoctorOnPulsar(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	create := func(t *testing.T, partitions int) (cli, string, log.Log) {
		tabled, topic := pulsarCLI(t, p), topicName(t)
		tabled.run(0, "create", topic, "--partitions", strconv.Itoa(partitions))
		return tabled, topic, openUntilCleanup(t, harnessConfig(p, topic))
	}
	t.Run("Settings", func(t *testing.T) {
		t.Parallel()
		tabled, topic := pulsarCLI(t, p), topicName(t)
		if _, err := p.Admin(t.Context(), http.MethodPut, broker.PulsarTopicPath(topic), nil); err != nil {
			t.Fatal(err)
		}
		client, err := pulsarclient.NewClient(pulsarclient.ClientOptions{URL: p.URL(), Logger: clientlog.DefaultNopLogger()})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		producer, err := client.CreateProducer(pulsarclient.ProducerOptions{Topic: topic})
		if err == nil {
			_, err = producer.Send(t.Context(), &pulsarclient.ProducerMessage{Payload: []byte("no key")})
		}
		if err != nil {
			t.Fatal(err)
		}
		tabled.diagnoses(topic, "keys-expire", "not-compacted", "no-retention", "keyless-records")
		cli{t: t, flags: []string{"--log", p.URL()}}.diagnoses(topic, "settings-unknown", "keyless-records")
	})
	t.Run("TwoSources", func(t *testing.T) {
		t.Parallel()
		tabled, topic, lg := create(t, 2)
		plantTwoSources(t, lg)
		_ = lg.Close() // its producers would keep the repair's out
		tabled.diagnoses(topic, "two-sources")
		tabled.repairsTwoSources(topic)
		// This purges b's tombstone, which would have brought b back.
		tabled.run(0, "compact", topic)
		tabled.prints(rowAfterRepair, "scan", topic)
	})
	t.Run("Backlog", func(t *testing.T) {
		t.Parallel()
		tabled, topic, lg := create(t, 1)
		plantBacklog(t, lg)
		if f := tabled.diagnoses(topic, "backlog").Findings[0]; f.Count != 11_999 || !strings.HasSuffix(f.Cure, "tabled compact "+topic) {
			t.Errorf("got %+v, want 11999 records, and the command that compacts them", f)
		}
		tabled.run(0, "compact", topic)
		tabled.diagnoses(topic)
	})
}

// The transaction stays open until standard input ends.
const openTransactionSource = `
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.*;

public class OpenTransaction {
    public static void main(String[] args) throws Exception {
        var client = PulsarClient.builder().serviceUrl(args[0]).enableTransaction(true).build();
        var producer = client.newProducer().topic(args[1]).sendTimeout(0, TimeUnit.SECONDS).create();
        var txn = client.newTransaction().withTransactionTimeout(10, TimeUnit.MINUTES).build().get();
        producer.newMessage(txn).key("open").value(new byte[] {'1'}).send();
        System.out.println("the transaction is open");
        System.in.read();
        txn.abort().get();
        System.exit(0);
    }
}`

func TestDoctorFindsAPulsarTransaction(t *testing.T) {
	if !effort.Soak() {
		t.Skip("starts a broker of its own; set TABLED_SOAK=1")
	}
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	p := ownPulsar(t, broker.PulsarOptions{Properties: map[string]string{"transactionCoordinatorEnabled": "true"}})
	tabled, topic := pulsarCLI(t, p), topicName(t)
	tabled.run(0, "create", topic)
	tabled.write("put", topic, "before", "1")

	classPath, err := p.ClassPath().Compile(t.Context(), "OpenTransaction", openTransactionSource)
	must(err)
	java := classPath.Command(t.Context(), slices.Concat(jvm.Quick, broker.PulsarOpens()), "OpenTransaction", p.URL(), topic)
	stdin, err := java.StdinPipe()
	must(err)
	stdout, err := java.StdoutPipe()
	must(err)
	must(java.Start())
	for lines := bufio.NewScanner(stdout); lines.Text() != "the transaction is open"; {
		if !lines.Scan() {
			must(fmt.Errorf("no transaction was opened: %w", java.Wait()))
		}
	}
	tabled.write("put", topic, "after", "1")
	if report := tabled.diagnoses(topic, "hanging-transaction"); report.Rows != 1 {
		t.Errorf("doctor read %d rows, want the 1 before the transaction", report.Rows)
	}
	must(stdin.Close())
	must(java.Wait())
	if report := tabled.diagnoses(topic); report.Rows != 2 {
		t.Errorf("doctor read %d rows after the abort, want 2", report.Rows)
	}
}
