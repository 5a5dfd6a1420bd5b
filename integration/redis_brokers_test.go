package integration

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tabled/tabled/internal/testkit/resp"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

// redisRegister is one key that holds a number, or 0 while it is absent. An input is a command.
var redisRegister = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, output any) (bool, any) {
		old, args := state.(int), input.([]string)
		number := func(i int) int { n, _ := strconv.Atoi(args[i]); return n }
		value := strconv.Quote(strconv.Itoa(old))
		if old == 0 {
			value = "$nil"
		}
		next, want := old, "$nil"
		switch args[0] {
		case "INCR":
			next, want = old+1, fmt.Sprint(":", old+1)
		case "GETSET":
			next, want = number(2), value
		case "GETDEL":
			next, want = 0, value
		case "DEL":
			next, want = 0, fmt.Sprint(":", min(old, 1))
		case "SET":
			if args[3] == "NX" && old == 0 || args[3] == "XX" && old != 0 || args[3] == "IFEQ" && old == number(4) {
				next, want = number(2), "+OK"
			}
		case "EXEC": // of two INCRs
			next, want = old+2, fmt.Sprintf("*[:%d :%d]", old+1, old+2)
		}
		return output == want, next
	},
}

// checkRedisIsLinearizable has four clients of two daemons contend for one key.
func checkRedisIsLinearizable(t *testing.T, where, topic string) {
	t.Helper()
	daemons := []string{startRedisFront(t, "--log", where, "serve", topic), startRedisFront(t, "--log", where, "serve", topic)}
	key, began := topic+":k", time.Now()
	var mu sync.Mutex
	var history []porcupine.Operation
	var clients []*resp.Client
	for id := range 4 {
		clients = append(clients, dialRedis(t, daemons[id%2], topic))
	}
	var wg sync.WaitGroup
	for id, c := range clients {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(19, uint64(id)))
			for range 15 {
				n := func() string { return strconv.Itoa(1 + rng.IntN(3)) }
				choices := [][][]string{
					{{"INCR", key}}, {{"INCR", key}}, {{"GETSET", key, n()}}, {{"GETDEL", key}}, {{"DEL", key}},
					{{"SET", key, n(), "NX"}}, {{"SET", key, n(), "XX"}}, {{"SET", key, n(), "IFEQ", n()}},
					{{"MULTI"}, {"INCR", key}, {"INCR", key}, {"EXEC"}},
				}
				commands := choices[rng.IntN(len(choices))]
				op := porcupine.Operation{ClientId: id, Input: commands[len(commands)-1], Call: int64(time.Since(began))}
				var got resp.Reply
				err := c.Send(commands...)
				for i := 0; i < len(commands) && err == nil; i++ {
					got, err = c.Receive()
				}
				if err != nil || got.Kind == '-' {
					t.Errorf("%q: %s, %v", commands, got, err)
					return
				}
				op.Output, op.Return = got.String(), int64(time.Since(began))
				mu.Lock()
				history = append(history, op)
				mu.Unlock()
			}
		})
	}
	if wg.Wait(); !t.Failed() && !porcupine.CheckOperations(redisRegister, history) {
		t.Errorf("not linearizable: %v", history)
	}
}

func TestRedisIsLinearizableOnKafka(t *testing.T) {
	t.Parallel()
	k := sharedKafka(t)
	checkRedisIsLinearizable(t, "kafka://"+k.Brokers()[0]+"?transactions=on", createHeldTopic(t, k, log.CreateOptions{Partitions: 2}).Topic)
}

func TestRedisIsLinearizableOnPulsar(t *testing.T) {
	t.Parallel()
	p, topic := sharedPulsar(t), topicName(t)
	scenarioStep(t, pulsar.Create(t.Context(), harnessConfig(p, topic), log.CreateOptions{Partitions: 2}))
	checkRedisIsLinearizable(t, p.URL()+"?admin="+p.AdminURL(), topic)
}

func TestRedisOnKafkaWithoutTransactions(t *testing.T) {
	t.Parallel()
	k := sharedKafka(t)
	one, wide := createHeldTopic(t, k, log.CreateOptions{Partitions: 1}).Topic, createHeldTopic(t, k, log.CreateOptions{Partitions: 4}).Topic
	c := dialRedis(t, startRedisFront(t, "--log", "kafka://"+k.Brokers()[0], "serve", one, wide), one, wide)
	const advice = "?transactions=on"
	steps := [][2]string{
		{"SET W:a 1", "+OK"}, {"SET W:d 1", "+OK"}, {"GET W:a", `"1"`}, {"INCR W:a", advice}, {"SET W:b 1 NX", advice}, {"SET W:b 1 EX 9", advice},
		{"DEL W:a W:b W:c W:d", ":2"}, {"DEL W:a", ":0"}, {"MSET W:a 1 W:b 1 W:c 1 W:d 1", "different partitions"}, {"DBSIZE", ":0"},
		{"MSET O:a 1 O:b 2", "+OK"}, {"DEL O:a", ":1"}, {"DEL O:a", ":0"}, {"MGET O:a O:b", `*[$nil "2"]`},
	}
	var pipeline [][]string
	for _, step := range steps {
		pipeline = append(pipeline, strings.Fields(strings.NewReplacer("W:", wide+":", "O:", one+":").Replace(step[0])))
	}
	scenarioStep(t, c.Send(pipeline...))
	for _, step := range steps {
		if got, err := c.Receive(); err != nil || got.String() != step[1] && (got.Kind != '-' || !strings.Contains(got.Text, step[1])) {
			t.Errorf("%s gave %s and %v, want %s", step[0], got, err, step[1])
		}
	}
}
