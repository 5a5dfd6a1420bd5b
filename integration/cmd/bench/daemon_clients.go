package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	getChild   = "get"
	getClients = 32
	getWarmUp  = 500 * time.Millisecond
	getTime    = 2 * time.Second
)

// getAndCheck loads a server with keep-alive clients, each with one request at a time.
// Its arguments are the address, the path that leads to a key, the table's number
// of rows, and how many of those, scattered over the table, are asked for.
func getAndCheck(ctx context.Context, args []string) error {
	if len(args) != 4 {
		return errors.New("give an address, a path, rows and keys")
	}
	address, path := args[0], args[1]
	rows, badRows := strconv.Atoi(args[2])
	keys, badKeys := strconv.Atoi(args[3])
	if err := errors.Join(badRows, badKeys); err != nil {
		return err
	}
	records := packRecords(workloads["unique"].resized(rows).all(), keys)
	runtime.GC()
	if _, err := getFor(address, path, records, getWarmUp); err != nil {
		return err
	}
	before, err := serverCPU(ctx, address)
	if err != nil {
		return err
	}
	start, startCPU := time.Now(), ownCPU()
	requests, err := getFor(address, path, records, getTime)
	if err != nil {
		return err
	}
	wall, own := time.Since(start), ownCPU()-startCPU
	after, err := serverCPU(ctx, address)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures{
		"requests/s":    requests / wall.Seconds(),
		"server CPU us": 1e6 * (after - before) / requests,
		"client CPU us": 1e6 * own.Seconds() / requests,
	})
}

func getFor(address, path string, records *packedRecords, period time.Duration) (requests float64, _ error) {
	end := time.Now().Add(period)
	var counts [getClients]int
	var errs [getClients]error
	var clients sync.WaitGroup
	for i := range getClients {
		clients.Go(func() { counts[i], errs[i] = getUntil(address, path, records, end) })
	}
	clients.Wait()
	for _, n := range counts {
		requests += float64(n)
	}
	return requests, cmp.Or(errs[:]...)
}

// getUntil is one client. It speaks HTTP by hand, since net/http's client costs
// more than either server, and would hide the difference between them.
func getUntil(address, path string, records *packedRecords, end time.Time) (requests int, _ error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(end.Add(10 * time.Second)); err != nil {
		return 0, err
	}
	request, rest := []byte("GET "+path), " HTTP/1.1\r\nHost: "+address+"\r\n\r\n"
	head, answer := len(request), make([]byte, 16<<10)
	for ; time.Until(end) > 0; requests++ {
		key, want := records.at(rand.IntN(records.len()))
		request = append(append(request[:head], key...), rest...)
		if _, err := conn.Write(request); err != nil {
			return requests, err
		}
		if err := expectAnswer(conn, answer, want); err != nil {
			return requests, fmt.Errorf("GET %s: %w", key, err)
		}
	}
	return requests, nil
}

// expectAnswer reads one answer into buffer, and fails unless it is a 200 with
// just that body.
func expectAnswer(conn io.Reader, buffer, want []byte) error {
	for size := 0; size < len(buffer); {
		n, err := conn.Read(buffer[size:])
		size += n
		if err != nil {
			return fmt.Errorf("after %q: %w", buffer[:size], err)
		}
		head, body, whole := bytes.Cut(buffer[:size], []byte("\r\n\r\n"))
		if whole && (!bytes.HasPrefix(head, []byte("HTTP/1.1 200 ")) || !bytes.HasPrefix(want, body)) {
			return fmt.Errorf("the answer is %q, and its body should be %q", buffer[:size], want)
		} else if whole && len(body) == len(want) {
			return nil
		}
	}
	return io.ErrShortBuffer
}

// serverCPU returns the seconds that a server has used, from its metrics.
func serverCPU(ctx context.Context, address string) (float64, error) {
	metrics, err := fetchText(ctx, "http://"+address+"/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(metrics) {
		if number, ok := strings.CutPrefix(line, cpuMetric); ok {
			return strconv.ParseFloat(strings.TrimSpace(number), 64)
		}
	}
	return 0, fmt.Errorf("the metrics of %s lack %s", address, cpuMetric)
}

func fetchText(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, text)
	}
	return string(text), err
}
