package api

import (
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
)

// Metadata is what a write adds to its records.
type Metadata struct {
	TTL     string `json:"ttl,omitempty" example:"30s" doc:"How long the rows live."`
	Expires string `json:"expires,omitempty" format:"date-time" doc:"In place of ttl: their deadline."`
	Time    string `json:"time,omitempty" format:"date-time" doc:"The records' time. The default is now."`
	Headers []Pair `json:"headers,omitempty"`
}

// MetadataOf returns the body that asks for meta.
func MetadataOf(meta catalog.Metadata) Metadata {
	m := Metadata{Expires: timeText(meta.Deadline), Time: timeText(meta.Time), Headers: headersOf(meta.Headers)}
	if meta.TTL != 0 {
		m.TTL = meta.TTL.String()
	}
	return m
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return string(jsonl.AppendTime(nil, t))
}

func parseOptionalTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	return jsonl.ParseTime(text)
}

// Decode is the reverse of [MetadataOf].
func (m Metadata) Decode() (meta catalog.Metadata, err error) {
	if m.TTL != "" && m.Expires != "" {
		return meta, errors.New("give either ttl or expires")
	}
	if m.TTL != "" {
		if meta.TTL, err = catalog.ParseTTL(m.TTL); err != nil {
			return meta, fmt.Errorf("ttl: %w", err)
		}
	}
	if meta.Deadline, err = parseOptionalTime(m.Expires); err != nil {
		return meta, fmt.Errorf("expires: %w", err)
	}
	if meta.Time, err = parseOptionalTime(m.Time); err != nil {
		return meta, err
	}
	meta.Headers, err = decodeHeaders(m.Headers)
	return meta, err
}
