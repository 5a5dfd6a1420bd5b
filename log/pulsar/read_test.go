package pulsar

import (
	"testing"
	"time"
)

func TestCompressedNothingKnowsEachCodec(t *testing.T) {
	for value, want := range map[string]bool{
		"\x00":                             true,
		"\x78\x9c\x00\x00\x00\xff\xff":     true,
		"\x78\x9c\x03\x00\x00\x00\x00\x01": true,
		"\x78\x9c\x01\x00\x00\xff\xff\x00\x00\x00\x01":         true,
		"\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00":                 true,
		"\x28\xb5\x2f\xfd\x24\x00\x01\x00\x00\x99\xe9\xd8\x51": true,
		"": false, "\x01": false, "\x00\x00\x00\x00": false, "xylophone": false,
	} {
		if got := compressedNothing([]byte(value)); got != want {
			t.Errorf("compressedNothing(%q) = %v", value, got)
		}
	}
}

func TestPromptNeedsPermitsAndAnOpenConnection(t *testing.T) {
	start := time.Now()
	late := start.Add(time.Hour)
	tl := &tail{raw: &subscription{source: source{window: fullWindow}}}
	if tl.prompt(moment{time: start}) {
		t.Error("a subscription that was never confirmed is prompt")
	}
	tl.confirmed = moment{time: start}
	for _, c := range []struct {
		name string
		now  moment
		want bool
	}{
		{"paused with little on its way", moment{3, 100, late}, true},
		{"running beside a busy partition", moment{0, 1 << 30, start.Add(pollEvery)}, true},
		{"paused beside a busy partition", moment{0, 1 << 30, late}, false},
		{"short of permits", moment{fullWindow / 2, 100, start}, false},
	} {
		if got := tl.prompt(c.now); got != c.want {
			t.Errorf("%s: prompt = %v", c.name, got)
		}
	}
}
