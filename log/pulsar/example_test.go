package pulsar_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

func ExampleOpen() {
	ctx := context.Background()
	lg, err := pulsar.Open(ctx, pulsar.Config{URL: "pulsar://localhost:6650", Topic: "users"})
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

func ExampleCreate() {
	cfg := pulsar.Config{URL: "pulsar://localhost:6650", AdminURL: "http://localhost:8080", Topic: "users"}
	err := pulsar.Create(context.Background(), cfg, log.CreateOptions{Partitions: 6})
	if err != nil && !errors.Is(err, log.ErrExists) {
		panic(err)
	}
}
