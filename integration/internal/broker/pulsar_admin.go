package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Admin calls the admin API as the superuser, with a JSON body or none, and
// returns the answer. A path without a leading slash is under /admin/v2/. A
// status of 300 or more is an error.
func (p *Pulsar) Admin(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	if !strings.HasPrefix(path, "/") {
		path = "/admin/v2/" + path
	}
	request, err := http.NewRequestWithContext(ctx, method, p.AdminURL()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if p.secret != nil {
		request.Header.Set("Authorization", "Bearer "+p.Token(PulsarSuperuser, 0))
	}
	response, err := p.web.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.500s", method, path, response.Status, answer)
	}
	return answer, err
}

// PulsarTopicPath returns the admin path of a topic, which is named in full,
// as tenant/namespace/name, or by its name in public/default.
func PulsarTopicPath(topic string) string {
	topic = strings.TrimPrefix(topic, "persistent://")
	if !strings.Contains(topic, "/") {
		topic = "public/default/" + topic
	}
	return "persistent/" + topic
}

func (p *Pulsar) getJSON(ctx context.Context, path string, out any) error {
	answer, err := p.Admin(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

// partitionPaths returns the admin path of each partition, or of a plain topic.
func (p *Pulsar) partitionPaths(ctx context.Context, topic string) ([]string, error) {
	path := PulsarTopicPath(topic)
	var metadata struct{ Partitions int }
	if err := p.getJSON(ctx, path+"/partitions", &metadata); err != nil {
		return nil, err
	}
	if metadata.Partitions == 0 {
		return []string{path}, nil
	}
	paths := make([]string, metadata.Partitions)
	for i := range paths {
		paths[i] = fmt.Sprintf("%s-partition-%d", path, i)
	}
	return paths, nil
}

// Unload closes a topic, which drops its clients and starts a new ledger.
func (p *Pulsar) Unload(ctx context.Context, topic string) error {
	_, err := p.Admin(ctx, http.MethodPut, PulsarTopicPath(topic)+"/unload", nil)
	return err
}

// Compact runs the broker's compactor on every partition, and waits for it.
func (p *Pulsar) Compact(ctx context.Context, topic string) error {
	paths, err := p.partitionPaths(ctx, topic)
	if err != nil {
		return err
	}
	for _, path := range paths {
		// A run that is under way may have begun before the last write.
		if _, err := p.awaitCompactor(ctx, path); err != nil {
			return err
		}
		// A read that it has left behind would make the next one drop keys.
		if err := pollPulsar(ctx, "the compactor's last read of "+path, func() (bool, error) {
			var stats struct {
				Cursors map[string]struct{ SubscriptionHavePendingRead bool }
			}
			err := p.getJSON(ctx, path+"/internalStats", &stats)
			return !stats.Cursors["__compaction"].SubscriptionHavePendingRead, err
		}); err != nil {
			return err
		}
		if _, err := p.Admin(ctx, http.MethodPut, path+"/compaction", nil); err != nil {
			return err
		}
	}
	for _, path := range paths {
		run, err := p.awaitCompactor(ctx, path)
		if err != nil {
			return err
		}
		// The broker does not run on a partition that has nothing new.
		if run.Status != "SUCCESS" && run.Status != "NOT_RUN" {
			return fmt.Errorf("compaction of %s: %s %s", path, run.Status, run.LastError)
		}
	}
	return nil
}

type compactorRun struct{ Status, LastError string }

func (p *Pulsar) awaitCompactor(ctx context.Context, path string) (run compactorRun, err error) {
	err = pollPulsar(ctx, "the compactor of "+path, func() (bool, error) {
		err := p.getJSON(ctx, path+"/compaction", &run)
		return run.Status != "RUNNING", err
	})
	return run, err
}

// Trim compacts a topic and empties its raw log, and leaves it with no
// retention. Nothing may write to the topic meanwhile, and it may have no
// durable subscription but the compactor's.
func (p *Pulsar) Trim(ctx context.Context, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := p.Compact(ctx, topic); err != nil {
		return err
	}
	none := []byte(`{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`)
	if _, err := p.Admin(ctx, http.MethodPost, PulsarTopicPath(topic)+"/retention", none); err != nil {
		return err
	}
	paths, err := p.partitionPaths(ctx, topic)
	if err != nil {
		return err
	}
	// The ledger that is open for writing is never trimmed.
	if err := p.Unload(ctx, topic); err != nil {
		return err
	}
	for _, path := range paths {
		if err := pollPulsar(ctx, "an empty raw log in "+path, func() (bool, error) {
			var stats rawLogStats
			if err := p.getJSON(ctx, path+"/internalStats", &stats); err != nil || stats.NumberOfEntries == 0 {
				return true, err
			}
			// A run counts as a success before its last acknowledgement is stored, so an unload can undo it.
			if stats.compactorIsBehind() {
				return false, p.Compact(ctx, topic)
			}
			_, err := p.Admin(ctx, http.MethodPost, path+"/trim", nil)
			return false, err
		}); err != nil {
			return err
		}
	}
	return nil
}

type rawLogStats struct {
	NumberOfEntries    int64
	LastConfirmedEntry string
	Cursors            map[string]struct{ MarkDeletePosition string }
}

func (s rawLogStats) compactorIsBehind() bool {
	done := s.Cursors["__compaction"].MarkDeletePosition
	return done != "" && ComparePlaces(done, s.LastConfirmedEntry) < 0
}

// ComparePlaces takes places as Pulsar writes them, LEDGER:ENTRY.
func ComparePlaces(a, b string) int {
	var x, y [2]int64
	_, _ = fmt.Sscanf(a, "%d:%d", &x[0], &x[1])
	_, _ = fmt.Sscanf(b, "%d:%d", &y[0], &y[1])
	return slices.Compare(x[:], y[:])
}

func pollPulsar(ctx context.Context, what string, done func() (bool, error)) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if ok, err := done(); err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		} else if ok {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, ctx.Err())
		case <-time.After(pause):
		}
	}
}
