package cdc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
)

const debeziumVersion = "3.7.1.Final"

// debeziumJars are what the PostgreSQL connector needs beside Kafka's own jars.
var debeziumJars = jvm.Artifacts{Name: "debezium-" + debeziumVersion, Alone: []string{
	"io.debezium:debezium-api:" + debeziumVersion,
	"io.debezium:debezium-config:" + debeziumVersion,
	"io.debezium:debezium-connect-plugins:" + debeziumVersion,
	"io.debezium:debezium-connector-common:" + debeziumVersion,
	"io.debezium:debezium-connector-postgres:" + debeziumVersion,
	"io.debezium:debezium-openlineage-api:" + debeziumVersion,
	"io.debezium:debezium-util:" + debeziumVersion,
	"com.datadoghq:sketches-java:0.8.2",
	"org.postgresql:postgresql:42.7.13",
}}

// Connector is a connector as Connect's REST API takes it.
type Connector struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
}

// Connect is a standalone Kafka Connect worker that has Debezium's PostgreSQL
// connector.
type Connect struct {
	url    string
	dir    string
	server *jvm.Server
}

// StartConnect returns a worker once it serves. The context bounds the start
// alone; call [Connect.Stop].
func StartConnect(ctx context.Context, k *broker.Kafka) (*Connect, error) {
	jars, err := jvm.Fetch(ctx, debeziumJars)
	if err != nil {
		return nil, err
	}
	address, err := broker.FreeAddress()
	if err != nil {
		return nil, err
	}
	c := &Connect{url: "http://" + address}
	if c.dir, err = os.MkdirTemp("", "tabled-connect-"); err != nil {
		return nil, err
	}
	if err := c.start(ctx, k, jars); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start Kafka Connect: %w", err)
	}
	return c, nil
}

func (c *Connect) start(ctx context.Context, k *broker.Kafka, jars jvm.ClassPath) error {
	file := filepath.Join(c.dir, "worker.properties")
	err := os.WriteFile(file, []byte(strings.Join([]string{
		"bootstrap.servers=" + strings.Join(k.Brokers(), ","),
		"listeners=" + c.url,
		"key.converter=org.apache.kafka.connect.json.JsonConverter",
		"value.converter=org.apache.kafka.connect.json.JsonConverter",
		"offset.storage.file.filename=" + filepath.ToSlash(filepath.Join(c.dir, "offsets")),
		"plugin.discovery=service_load", // the default scans every class
	}, "\n")), 0o644)
	if err != nil {
		return err
	}
	flags := append([]string{"-Xmx256m", "-Dlog4j2.level=WARN"}, jvm.Quick...)
	c.server, err = slices.Concat(k.ClassPath(), jars).Serve(ctx, filepath.Join(c.dir, "connect.log"), flags,
		"org.apache.kafka.connect.cli.ConnectStandalone", file)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.server.Await(ctx, func(ctx context.Context) error { return c.call(ctx, http.MethodGet, "/connectors", nil) })
}

// Add starts a connector, and does not wait for its first record.
func (c *Connect) Add(ctx context.Context, connector Connector) error {
	body, err := json.Marshal(connector)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, "/connectors", body)
}

func (c *Connect) call(ctx context.Context, method, path string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return err
}

// LogTail returns the worker's latest warnings and errors.
func (c *Connect) LogTail() string { return c.server.LogTail() }

// Stop kills the worker and removes its files. It may be called more than once.
func (c *Connect) Stop() {
	if c.server != nil {
		c.server.Kill()
	}
	_ = os.RemoveAll(c.dir) // temporary in any case
}
