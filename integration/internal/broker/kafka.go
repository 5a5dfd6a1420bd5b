// Package broker runs real brokers on loopback ports, from jars that it
// fetches. A broker never outlives the process that started it.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/jvm"
)

const (
	defaultKafkaVersion = "4.4.0"
	startTimeout        = 5 * time.Minute
)

// KafkaOptions shape a cluster. The zero value gives one small node whose
// cleaner runs five times a second.
type KafkaOptions struct {
	// Nodes is the number of nodes, each a broker and a controller. Zero means 1.
	// Of several, node N is in the rack "rack-N".
	Nodes int
	// Properties add to every node's settings, or replace them.
	Properties map[string]string
	// Listeners are more listeners, each NAME://host:port, for a cluster of one node.
	Listeners []string
	// Advertise, unless nil, returns the host:port by which clients reach a node's own.
	Advertise func(address string) (string, error)
	// Version is Kafka's. Empty means $TABLED_KAFKA_VERSION, or else 4.4.0.
	Version string
	// JVMFlags replace the flags that suit a test: a fast start and a small heap.
	JVMFlags []string
}

// Kafka is a running cluster. Its nodes are numbered from 1. Its methods are
// safe for concurrent use, but only one call at a time may kill or start a
// given node.
type Kafka struct {
	version   string
	classPath jvm.ClassPath
	flags     []string
	dir       string
	brokers   []string

	mu      sync.Mutex
	servers map[int]*jvm.Server // nil once stopped
}

// AttachKafka returns a node that another process started, with its jars.
// [Kafka.Stop] leaves that node running.
func AttachKafka(ctx context.Context, address string) (*Kafka, error) {
	k, err := newKafka(ctx, KafkaOptions{})
	if err == nil {
		k.brokers = []string{address}
	}
	return k, err
}

// newKafka fetches the jars of a cluster that has no nodes yet.
func newKafka(ctx context.Context, opts KafkaOptions) (*Kafka, error) {
	k := &Kafka{
		version: cmp.Or(opts.Version, os.Getenv("TABLED_KAFKA_VERSION"), defaultKafkaVersion),
		flags:   opts.JVMFlags,
		servers: map[int]*jvm.Server{},
	}
	if k.flags == nil {
		k.flags = append([]string{"-Xmx512m"}, jvm.Quick...)
	}
	var err error
	k.classPath, err = jvm.Fetch(ctx, jvm.Artifacts{Name: "kafka-" + k.version, Jars: []string{
		"org.apache.kafka:kafka_2.13:" + k.version,
		"org.apache.kafka:kafka-tools:" + k.version,
		"org.apache.kafka:kafka-streams:" + k.version,
		"org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
	}})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// StartKafka returns a new, empty cluster once all its nodes serve. The
// context bounds the start alone; call [Kafka.Stop].
func StartKafka(ctx context.Context, opts KafkaOptions) (*Kafka, error) {
	k, err := newKafka(ctx, opts)
	if err != nil {
		return nil, err
	}
	if k.dir, err = os.MkdirTemp("", "tabled-kafka-"); err != nil {
		return nil, err
	}
	if err := k.start(ctx, cmp.Or(opts.Nodes, 1), opts); err != nil {
		k.Stop()
		return nil, fmt.Errorf("start Kafka %s: %w", k.version, err)
	}
	return k, nil
}

func (k *Kafka) start(ctx context.Context, nodes int, opts KafkaOptions) error {
	var controllers, advertised []string
	for range nodes {
		broker, brokerErr := FreeAddress()
		controller, controllerErr := FreeAddress()
		if err := errors.Join(brokerErr, controllerErr); err != nil {
			return err
		}
		k.brokers, controllers = append(k.brokers, broker), append(controllers, controller)
		if opts.Advertise != nil {
			front, err := opts.Advertise(broker)
			if err != nil {
				return err
			}
			advertised = append(advertised, front)
		}
	}
	cluster := rand.Text()[:21] + "A" // 16 bytes in base64
	errs := make([]error, nodes)
	var group sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i := range nodes {
		group.Go(func() {
			properties := k.properties(i+1, controllers)
			for _, listener := range opts.Listeners {
				properties["listeners"] += "," + listener
			}
			if advertised != nil {
				properties["advertised.listeners"] = "PLAINTEXT://" + advertised[i]
			}
			maps.Copy(properties, opts.Properties)
			if errs[i] = k.format(ctx, i+1, cluster, properties); errs[i] == nil {
				errs[i] = k.StartNode(ctx, i+1)
			}
			if errs[i] != nil {
				cancel() // the others would wait for this node
			}
		})
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// A node may serve before it has heard of the others.
	for id := 1; id <= nodes; id++ {
		if err := k.await(ctx, id, nodes); err != nil {
			return err
		}
	}
	return nil
}

func (k *Kafka) properties(id int, controllers []string) map[string]string {
	var voters []string
	for i, address := range controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, address))
	}
	replicas := min(len(controllers), 3)
	properties := map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  strconv.Itoa(id),
		"controller.quorum.voters":                 strings.Join(voters, ","),
		"listeners":                                "PLAINTEXT://" + k.brokers[id-1] + ",CONTROLLER://" + controllers[id-1],
		"controller.listener.names":                "CONTROLLER",
		"log.dirs":                                 filepath.ToSlash(k.DataDir(id)),
		"default.replication.factor":               strconv.Itoa(replicas),
		"offsets.topic.replication.factor":         strconv.Itoa(replicas),
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": strconv.Itoa(replicas),
		"transaction.state.log.min.isr":            strconv.Itoa(replicas/2 + 1),
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",
		"log.cleaner.backoff.ms":                   "200",
		"log.cleaner.dedupe.buffer.size":           "8388608",
	}
	if len(controllers) > 1 {
		properties["broker.rack"] = "rack-" + strconv.Itoa(id)
		// A killed leader is replaced within seconds.
		properties["broker.session.timeout.ms"] = "2000"
		properties["broker.heartbeat.interval.ms"] = "500"
	}
	return properties
}

func (k *Kafka) format(ctx context.Context, id int, cluster string, properties map[string]string) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", name, properties[name])
	}
	file := k.path(id, ".properties")
	if err := os.WriteFile(file, []byte(text.String()), 0o644); err != nil {
		return err
	}
	if output, err := k.Java(ctx, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", file).CombinedOutput(); err != nil {
		return fmt.Errorf("format node %d: %w\n%s", id, err, output)
	}
	return nil
}

// StartNode starts a node that was killed, on its old data and address, and
// returns once it serves.
func (k *Kafka) StartNode(ctx context.Context, id int) error {
	if err := k.launch(ctx, id); err != nil {
		return err
	}
	return k.await(ctx, id, 1)
}

func (k *Kafka) launch(ctx context.Context, id int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.servers == nil || k.servers[id] != nil {
		return fmt.Errorf("node %d is running, or the cluster is stopped", id)
	}
	flags := append([]string{"-Dlog4j2.level=INFO"}, k.flags...)
	server, err := k.classPath.Serve(ctx, k.path(id, ".log"), flags, "kafka.Kafka", k.path(id, ".properties"))
	if err == nil {
		k.servers[id] = server
	}
	return err
}

// await waits until a node lists itself among at least so many live brokers.
func (k *Kafka) await(ctx context.Context, id, brokers int) error {
	k.mu.Lock()
	server := k.servers[id]
	k.mu.Unlock()
	if server == nil {
		return fmt.Errorf("node %d was killed", id)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.brokers[id-1]))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return server.Await(ctx, func(ctx context.Context) error {
		request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
		response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		listed := slices.ContainsFunc(response.Brokers, func(b kmsg.MetadataResponseBroker) bool { return int(b.NodeID) == id })
		if !listed || len(response.Brokers) < brokers {
			return fmt.Errorf("node %d knows only of %v", id, response.Brokers)
		}
		return nil
	})
}

// KillNode ends a node without warning, and keeps its data.
func (k *Kafka) KillNode(id int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if server := k.servers[id]; server != nil {
		server.Kill()
		delete(k.servers, id)
	}
}

// Stop kills every node and removes the data. It may be called more than once.
func (k *Kafka) Stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, server := range k.servers {
		server.Kill()
	}
	k.servers = nil
	_ = os.RemoveAll(k.dir) // temporary in any case
}

// Brokers returns the host:port of each node, in order.
func (k *Kafka) Brokers() []string { return slices.Clone(k.brokers) }

// Version returns Kafka's version.
func (k *Kafka) Version() string { return k.version }

// DataDir returns the folder that holds a node's partitions.
func (k *Kafka) DataDir(id int) string { return k.path(id, "") }

// ClassPath returns the jars of Kafka, its tools, Connect and Streams.
func (k *Kafka) ClassPath() jvm.ClassPath { return slices.Clone(k.classPath) }

// Java returns a command that runs one of Kafka's classes, such as a tool.
func (k *Kafka) Java(ctx context.Context, class string, args ...string) *exec.Cmd {
	return k.classPath.Command(ctx, jvm.Quick, class, args...)
}

func (k *Kafka) path(id int, suffix string) string {
	return filepath.Join(k.dir, "node"+strconv.Itoa(id)+suffix)
}
