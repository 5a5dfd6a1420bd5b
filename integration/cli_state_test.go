package integration

import (
	"strings"
	"testing"
)

func TestCLIConditionsAndState(t *testing.T) {
	k := sharedKafka(t)
	for name, c := range map[string]cli{
		"kafka":  {flags: []string{"--log", "kafka://" + strings.Join(k.Brokers(), ",") + "?transactions=on"}},
		"pulsar": pulsarCLI(t, sharedPulsar(t)),
	} {
		t.Run(name, func(t *testing.T) {
			c.t = t
			topic := topicName(t)
			c.run(0, "create", topic)
			c.write("put", topic, "a", "1", "--if-version", "absent")
			c.run(1, "put", topic, "a", "2", "--if-version", "absent")
			var row struct{ Version string }
			c.decode(&row, "get", topic, "a", "--json")
			c.write("put", topic, "a", "3", "--if-version", row.Version)
			c.run(1, "delete", topic, "a", "--if-version", row.Version)
			c.prints("3\n", "get", topic, "a")

			if name == "kafka" { // state needs no opt-in, and a plain table does
				c = kafkaCLI(t, k.Brokers()...)
				c.fails([]string{"transactions=on"}, "put", topic, "b", "1", "--if-version", "absent")
			}
			states := topicName(t)
			c.fails([]string{"tabled create " + states}, "state", "get", "cdc", "--state-table", states)
			c.run(0, "create", states)
			c.prints("0\n", "state", "patch", "cdc", `{"a":"1","":""}`, "--state-table", states)
			c.run(1, "state", "replace", "cdc", "{}", "--if-version", "-1", "--state-table", states)
			c.prints(`{"version":0,"state":{"":"","a":"1"}}`+"\n", "state", "get", "cdc", "--state-table", states)
		})
	}
}
