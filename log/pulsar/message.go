package pulsar

import (
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// An event time of zero means none, and the client counts in nanoseconds.
var (
	earliestTime = time.UnixMilli(1)
	latestTime   = time.Unix(0, math.MaxInt64)
)

// toMessages copies records, since a send can outlast its call. It refuses
// those that Pulsar would not keep as they are.
func toMessages(records []log.Record) ([]pulsar.ProducerMessage, error) {
	size := 0
	for i := range records {
		if err := checkRecord(&records[i]); err != nil {
			return nil, err
		}
		size += len(records[i].Value)
	}
	values := make([]byte, 0, size)
	messages := make([]pulsar.ProducerMessage, len(records))
	now := time.Now()
	for i := range records {
		r, m := &records[i], &messages[i]
		m.Key, m.EventTime = string(r.Key), r.Time
		if r.Time.IsZero() {
			m.EventTime = now
		}
		if r.Value != nil {
			values = append(values, r.Value...)
			m.Payload = values[len(values)-len(r.Value):]
		}
		if len(r.Headers) > 0 {
			m.Properties = make(map[string]string, len(r.Headers))
		}
		for _, h := range r.Headers {
			if _, repeated := m.Properties[h.Key]; repeated {
				return nil, fmt.Errorf("%w: key %.200q repeats header %.200q, and Pulsar keeps only one; join the values", log.ErrRefused, r.Key, h.Key)
			}
			m.Properties[h.Key] = string(h.Value)
		}
	}
	return messages, nil
}

func checkRecord(r *log.Record) error {
	switch {
	case len(r.Key) == 0:
		return fmt.Errorf("%w: a key is empty or missing, and Pulsar's compactor drops such a record; give it a key", log.ErrRefused)
	case !utf8.Valid(r.Key):
		return fmt.Errorf("%w: key %.200q is not UTF-8, and Pulsar's compactor would confuse it with others; encode it, as base64 for example", log.ErrRefused, r.Key)
	case r.Value != nil && len(r.Value) == 0:
		return fmt.Errorf("%w: the value of key %.200q is empty, which Pulsar takes for a delete; write at least one byte, or delete the key", log.ErrRefused, r.Key)
	case !r.Time.IsZero() && (r.Time.Before(earliestTime) || r.Time.After(latestTime)):
		return fmt.Errorf("%w: the time of key %.200q is not one that Pulsar keeps; use a time after the start of 1970 and before 2262", log.ErrRefused, r.Key)
	}
	for _, h := range r.Headers {
		if h.Value == nil || !utf8.ValidString(h.Key) || !utf8.Valid(h.Value) {
			return fmt.Errorf("%w: header %.200q of key %.200q is nil or not UTF-8, and Pulsar keeps only text; encode it, as base64 for example",
				log.ErrRefused, h.Key, r.Key)
		}
	}
	return nil
}
