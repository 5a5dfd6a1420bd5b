package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// cluster is what can be asked of Pulsar without a producer or a reader.
type cluster struct {
	cfg         Config
	credentials *credentials
	brokers     *brokers
	admin       *adminClient // nil without an admin URL
}

// newCluster checks cfg. It does not connect.
func newCluster(cfg Config) (*cluster, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	c := &cluster{cfg: cfg, credentials: newCredentials(cfg)}
	if c.brokers, err = newBrokers(cfg, c.credentials); err != nil {
		return nil, err
	}
	if cfg.AdminURL != "" {
		c.admin = newAdminClient(cfg, c.credentials)
	}
	return c, nil
}

func (c *cluster) close() {
	c.brokers.close()
	if c.admin != nil {
		c.admin.close()
	}
}

// topicMetadata is what a broker tells any client of a topic.
type topicMetadata struct {
	maxMessageBytes      int
	looksWithoutCreating bool
	partitions           int // 0 for a plain topic
}

// maxPartitions keeps a senseless count from exhausting memory.
const maxPartitions = 1 << 16

const defaultMaxMessageBytes = 5 * mib

// ask calls fn with a connection to any broker, until that has answered. action is for errors.
func (c *cluster) ask(ctx context.Context, action string, fn func(*wire.Conn) error) error {
	return retry(ctx, c.cfg.Timeout, func() error {
		conn, err := c.brokers.service(ctx)
		if err == nil {
			err = fn(conn)
		}
		return c.credentials.translate(err, action)
	})
}

func (c *cluster) metadata(ctx context.Context, topic topicName) (meta topicMetadata, err error) {
	err = c.ask(ctx, fmt.Sprintf("look up topic %q", topic), func(conn *wire.Conn) error {
		meta.maxMessageBytes = cmp.Or(max(int(conn.MaxMessageBytes), 0), defaultMaxMessageBytes)
		if meta.looksWithoutCreating = conn.Features.GetLooksWithoutCreating(); !meta.looksWithoutCreating && c.admin != nil {
			if err := c.admin.do(ctx, http.MethodGet, topic.String(), "partitions", nil, nil); errors.Is(err, log.ErrNotFound) {
				return err
			}
		}
		meta.partitions, err = conn.Partitions(ctx, topic.String())
		return err
	})
	if meta.partitions > maxPartitions {
		return meta, fmt.Errorf("topic %q has %d partitions, and the limit is %d", topic, meta.partitions, maxPartitions)
	}
	return meta, err
}

// Topics returns the short names of the persistent topics in cfg.Namespace, in
// order, without Pulsar's own. Only with the admin URL is a missing namespace
// [log.ErrNotFound] rather than empty.
func Topics(ctx context.Context, cfg Config) ([]string, error) {
	c, err := newCluster(cfg)
	if err != nil {
		return nil, err
	}
	defer c.close()
	var listed []string
	err = c.ask(ctx, fmt.Sprintf("list namespace %q", c.cfg.Namespace), func(conn *wire.Conn) error {
		listed, err = conn.Topics(ctx, c.cfg.Namespace)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(listed) == 0 && c.admin != nil {
		action := fmt.Sprintf("list namespace %q", c.cfg.Namespace)
		err := c.admin.request(ctx, http.MethodGet, "/admin/v2/namespaces/"+c.cfg.Namespace+"/topics", action, nil, nil)
		if errors.Is(err, log.ErrNotFound) {
			return nil, err
		}
	}
	var names []string
	for _, full := range listed {
		name, ok := strings.CutPrefix(full, topicScheme+c.cfg.Namespace+"/")
		name, _, _ = strings.Cut(name, partitionInfix)
		if ok && !isSystemTopic(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func isSystemTopic(name string) bool {
	return name == "__change_events" || strings.HasPrefix(name, "__transaction_") || strings.HasSuffix(name, "__transaction_pending_ack")
}

// finalError ends retry, whatever its kind.
type finalError struct{ error }

// retry calls try until it gives something other than ErrUnavailable, or
// patience has run out.
func retry(ctx context.Context, patience time.Duration, try func() error) error {
	deadline := time.Now().Add(patience)
	for wait := (backoff.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}); ; {
		err, pause := try(), wait.Next()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		if !errors.Is(err, log.ErrUnavailable) || time.Until(deadline) < pause {
			return err
		}
		if backoff.Sleep(ctx, pause/2+rand.N(pause/2)) != nil {
			return ctx.Err()
		}
	}
}

func errNeedsAdmin(action string) error {
	return fmt.Errorf("to %s, Pulsar's admin URL is needed; set Config.AdminURL, or add ?admin=http://HOST:8080 "+
		"(with TLS, ?admin=https://HOST:8443) to the address on the command line", action)
}
