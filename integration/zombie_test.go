package integration

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/zombie"
)

// The manual makes a claim about the peers, so theirs is checked too.
func TestPeersKeepAZombieAndWeDoNot(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	want := zombie.Outcome{Log: []string{"a", "c"}, Peer: []string{"a", "b", "c"}, Goka: []string{"a", "b", "c"}, Ours: []string{"a", "c"}}
	if got, err := zombie.OnKafka(ctx, sharedKafka(t), topicName(t), t.TempDir()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("on Kafka: %+v, %v", got, err)
	}
	want.Goka, want.Told = nil, []string{"b"}
	if got, err := zombie.OnPulsar(ctx, sharedPulsar(t), topicName(t)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("on Pulsar: %+v, %v", got, err)
	}
}
