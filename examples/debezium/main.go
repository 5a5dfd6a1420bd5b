// Debezium serves a PostgreSQL table's rows from its change topic, by primary
// key and by email. docs/debezium.md sets up the database and the connector.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// Customer holds the columns that this service needs.
type Customer struct {
	ID      int64       `json:"id"`
	Name    string      `json:"name"`
	Email   string      `json:"email"`
	Balance json.Number `json:"balance"` // a float64 would round
}

func main() {
	brokers := flag.String("brokers", "localhost:9092", "Kafka's brokers, with commas between")
	dir := flag.String("dir", "customers-view", "where the view is kept")
	listen := flag.String("listen", "127.0.0.1:8080", "where to serve")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Split(*brokers, ","), *dir, *listen)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "debezium:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, brokers []string, dir, listen string) (err error) {
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, Topic: "shop.public.customers"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()

	customers, err := table.Open(ctx, lg, table.JSON[Customer](), table.Options{
		Dir:     dir,
		Mapping: debezium.Mapping(debezium.Options{}),
		Indexes: []table.Index{table.JSONIndex("email", "email")},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, customers.Close()) }()

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	fmt.Printf("serving on http://%s\n", listener.Addr())
	server := &http.Server{Handler: routes(customers), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func routes(customers *table.View[Customer]) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /customers/{id}", func(w http.ResponseWriter, r *http.Request) {
		customer, ok, err := customers.Get(r.PathValue("id"))
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case !ok:
			http.NotFound(w, r)
		default:
			reply(w, customer)
		}
	})
	mux.HandleFunc("GET /customers", func(w http.ResponseWriter, r *http.Request) {
		found := []Customer{}
		for row, err := range customers.Lookup(r.Context(), "email", r.FormValue("email"), table.Range{}) {
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			found = append(found, row.Value)
		}
		reply(w, found)
	})
	return mux
}

func reply[T Customer | []Customer](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
