package integration

import (
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/broker"
)

func TestCLIStartsOfflineOnlyIfAsked(t *testing.T) {
	nobody, err := broker.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	for scheme, online := range map[string]cli{"kafka://": kafkaCLI(t, sharedKafka(t).Brokers()...), "pulsar://": pulsarCLI(t, sharedPulsar(t))} {
		t.Run(strings.TrimSuffix(scheme, "://"), func(t *testing.T) {
			t.Parallel()
			topic, state := topicName(t), t.TempDir()
			online.t = t
			online.run(0, "create", topic)
			online.write("put", topic, "a", "1")
			online.withState(state).prints("1\n", "get", topic, "a")

			offline := cli{t: t, flags: []string{"--log", scheme + nobody}}.withState(state)
			offline.fails([]string{"unavailable"}, "get", topic, "a")
			if out, warning := offline.run(0, "get", topic, "a", "--start-offline"); out != "1\n" || !strings.Contains(warning, "may be out of date") {
				t.Errorf("offline, get printed %q and %q", out, warning)
			}
			offline.fails([]string{"last current at"}, "get", topic, "a", "--start-offline", "--max-staleness", "1ms")
		})
	}
}

func TestCLIWarnsOfKeysThatExpire(t *testing.T) {
	k, topic := sharedKafka(t), topicName(t)
	c := kafkaCLI(t, k.Brokers()...)
	c.run(0, "create", topic)
	if _, warning := c.run(0, "count", topic); warning != "" {
		t.Errorf("a sound topic gave %q", warning)
	}
	if err := alterKafkaTopic(t.Context(), k, topic, map[string]string{"cleanup.policy": "compact,delete"}); err != nil {
		t.Fatal(err)
	}
	// The broker applies a setting a moment after it accepts it.
	for range 100 {
		if _, warning := c.run(0, "count", topic); strings.Contains(warning, "warning") && strings.Contains(warning, "cleanup.policy") {
			return
		}
	}
	t.Error("no warning")
}
