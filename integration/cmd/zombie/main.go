// Command zombie shows, on real brokers, a deleted key that lives on in Kafka
// Streams, Goka and Pulsar's TableView, beside tabled on the same topics. Run it
// with "make zombie".
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/integration/internal/zombie"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "zombie:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if err := jvm.Installed(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tabled-zombie-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	k, err := broker.StartKafka(ctx, broker.KafkaOptions{})
	if err != nil {
		return err
	}
	defer k.Stop()
	fmt.Printf("Kafka %s: put a and b; stop the tables; delete b, put c; the cleaner purges the tombstone; start them.\n", k.Version())
	outcome, err := zombie.OnKafka(ctx, k, "zombie", dir)
	if err != nil {
		return err
	}
	show("Kafka Streams", outcome)

	p, err := broker.StartPulsar(ctx, broker.PulsarOptions{})
	if err != nil {
		return err
	}
	defer p.Stop()
	fmt.Printf("\nPulsar %s: put a and b; both tables fall behind; delete b, put c; compact; both catch up.\n", p.Version())
	if outcome, err = zombie.OnPulsar(ctx, p, "zombie"); err != nil {
		return err
	}
	show("Pulsar's TableView", outcome)
	return nil
}

func show(peer string, o zombie.Outcome) {
	fmt.Printf("  %-20s%s\n", "the log", strings.Join(o.Log, " "))
	fmt.Printf("  %-20s%s\n", peer, strings.Join(o.Peer, " "))
	if o.Goka != nil {
		fmt.Printf("  %-20s%s\n", "Goka", strings.Join(o.Goka, " "))
	}
	fmt.Printf("  %-20s%s\n", "tabled", strings.Join(o.Ours, " "))
	for _, key := range o.Told {
		fmt.Printf("  %-20sits watch was told that %s is deleted\n", "", key)
	}
}
