package kafka_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

func ExampleOpen() {
	ctx := context.Background()
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: []string{"localhost:9092"}, Topic: "users"})
	if err != nil {
		panic(err)
	}
	defer lg.Close()

	users, err := table.Open(ctx, lg, table.String(), table.Options{Dir: "users-view"})
	if err != nil {
		panic(err)
	}
	defer users.Close()
	fmt.Println(users.Get("42"))
}

// The view starts from its directory even while the cluster is down.
func ExampleOpen_offline() {
	ctx := context.Background()
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: []string{"localhost:9092"}, Topic: "users", Lazy: true})
	if err != nil {
		panic(err)
	}
	defer lg.Close()

	users, err := table.Open(ctx, lg, table.String(), table.Options{Dir: "users-view", StartOffline: true})
	if err != nil {
		panic(err)
	}
	defer users.Close()
	fmt.Println(users.Get("42"))
}

func ExampleSASL() {
	lg, err := kafka.Open(context.Background(), kafka.Config{
		Brokers: []string{"kafka.example:9093"},
		Topic:   "users",
		TLS:     &tls.Config{}, // trusts the system's authorities
		SASL:    &kafka.SASL{Mechanism: kafka.ScramSHA512, Username: "reader", Password: os.Getenv("KAFKA_PASSWORD")},
	})
	if err != nil {
		panic(err)
	}
	defer lg.Close()
}

func ExampleCreate() {
	cfg := kafka.Config{Brokers: []string{"localhost:9092"}, Topic: "users"}
	err := kafka.Create(context.Background(), cfg, log.CreateOptions{Partitions: 6, TombstoneRetention: 72 * time.Hour})
	if err != nil && !errors.Is(err, log.ErrExists) {
		panic(err)
	}
}
