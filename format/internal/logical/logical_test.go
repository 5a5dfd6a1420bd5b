package logical_test

import (
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/tabled/tabled/format/internal/logical"
)

const dbz = "io.debezium.time."

func days(year int, month time.Month, day int) int64 {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / 86400
}

func TestAppendInt(t *testing.T) {
	for _, c := range []struct {
		name string
		n    int64
		want string
	}{
		{dbz + "Date", 19724, "2024-01-02"},
		{"date", -1, "1969-12-31"},
		{dbz + "Date", days(-43, 3, 15), "0044-03-15 BC"},
		{dbz + "Date", days(12345, 6, 7), "12345-06-07"},
		{dbz + "Date", days(-5877611, 6, 21), "infinity"},
		{dbz + "Date", days(-5877611, 6, 22), "-infinity"},
		{dbz + "Time", 3723400, "01:02:03.4"},
		{dbz + "MicroTime", 86400e6, "24:00:00"},
		{dbz + "MicroTime", -3020399e6, "-838:59:59"},
		{dbz + "NanoTime", 10e9 + 1, "00:00:10.000000001"},
		{dbz + "NanoTime", math.MinInt64, "-2562047:47:16.854775808"},
		{dbz + "Timestamp", 1704164640000, "2024-01-02T03:04:00"},
		{dbz + "MicroTimestamp", 1704164645123456, "2024-01-02T03:04:05.123456"},
		{dbz + "MicroTimestamp", -1, "1969-12-31T23:59:59.999999"},
		{dbz + "MicroTimestamp", 253402300799e6, "9999-12-31T23:59:59"},
		{dbz + "MicroTimestamp", 9223372036825200000, "infinity"},
		{dbz + "Timestamp", -9223372036832400000, "-infinity"},
		{"org.apache.kafka.connect.data.Timestamp", 1500, "1970-01-01T00:00:01.5"},
		{"timestamp-millis", 1500, "1970-01-01T00:00:01.5Z"},
		{"local-timestamp-micros", 1500, "1970-01-01T00:00:00.0015"},
		{dbz + "MicroDuration", 0, "00:00:00"},
		{dbz + "MicroDuration", 93600e6 + 5e5, "1 day 02:00:00.5"},
		{dbz + "MicroDuration", 3 * 86400e6, "3 days"},
		{dbz + "MicroDuration", -93600e6, "-1 days -02:00:00"},
	} {
		got, ok := logical.AppendInt([]byte("0"), c.name, c.n)
		if !ok || !logical.Known(c.name) || string(got) != `0"`+c.want+`"` {
			t.Errorf("%s %d = %s, %t; want %s", c.name, c.n, got, ok, c.want)
		}
	}
	if got, ok := logical.AppendInt(nil, dbz+"Year", 2024); ok || got != nil {
		t.Errorf("a year = %s, want it left alone", got)
	}
}

func TestAppendString(t *testing.T) {
	for _, c := range []struct{ name, s, want string }{
		{"io.debezium.data.Json", "{\"a\": [1.10,\n \"<\"]}", `{"a":[1.10,"<"]}`},
		{"io.debezium.data.Json", `{"a":`, ""},
		{dbz + "IsoDate", "2024-01-02Z", `"2024-01-02"`},
		{dbz + "IsoTimestamp", "2024-01-02T03:04:05.1Z", `"2024-01-02T03:04:05.1"`},
		{dbz + "IsoTime", `1"2Z`, ""},
		{dbz + "Interval", "P1Y2M3DT4H5M6.78S", `"1 year 2 mons 3 days 04:05:06.78"`},
		{dbz + "Interval", "P0Y0M-1DT2H0M0S", `"-1 days +02:00:00"`},
		{dbz + "Interval", "P0Y0M0DT0H-1M-0.5S", `"-00:01:00.5"`},
		{dbz + "Interval", "soon", ""},
		{dbz + "ZonedTimestamp", "2024-01-02T03:04:05Z", ""},
	} {
		got, ok := logical.AppendString([]byte("0"), c.name, c.s)
		if ok != (c.want != "") || string(got) != "0"+c.want {
			t.Errorf("%s %s = %s, %t; want %s", c.name, c.s, got, ok, c.want)
		}
	}
}

func TestAppendDecimal(t *testing.T) {
	for _, c := range []struct {
		hex   string
		scale int
		want  string
	}{
		{"01e240", 2, "1234.56"},
		{"ff", 2, "-0.01"},
		{"00c8", 2, "2.00"},
		{"0c", 2, "0.12"},
		{"00", 2, "0.00"},
		{"00", -2, "0"},
		{"2a", 0, "42"},
		{"d6", -2, "-4200"},
		{"8000000000000000", 0, "-9223372036854775808"},
		{"010000000000000000", 1, "1844674407370955161.6"},
		{"ff0000000000000000", 1, "-1844674407370955161.6"},
	} {
		unscaled, _ := hex.DecodeString(c.hex)
		if got, err := logical.AppendDecimal(nil, unscaled, c.scale); err != nil || string(got) != c.want {
			t.Errorf("%s at scale %d = %s, %v; want %s", c.hex, c.scale, got, err, c.want)
		}
	}
	for _, c := range [][2]int{{0, 0}, {1 << 20, 0}, {1, math.MaxInt32}, {1, math.MinInt32}} {
		if _, err := logical.AppendDecimal(nil, make([]byte, c[0]), c[1]); err == nil {
			t.Errorf("%d bytes at scale %d: no error", c[0], c[1])
		}
	}
}
