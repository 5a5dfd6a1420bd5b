package debezium

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

func TestSchemaCacheIsBounded(t *testing.T) {
	var cache schemaCache
	var wg sync.WaitGroup
	doc := strings.Repeat("x", maxCacheBytes/16)
	for worker := range 2 {
		wg.Go(func() {
			for i := range 20 {
				text := fmt.Sprintf(`{"name":"io.debezium.time.Date","type":"int32","doc":"%d %d %s"}`, worker, i, doc)
				if cache.compile(gjson.Parse(text)) == nil {
					t.Error("a date needs no conversion")
				}
			}
		})
	}
	wg.Wait()
	held := 0
	for text := range cache.byText {
		held += len(text)
	}
	if held == 0 || held > maxCacheBytes {
		t.Errorf("the cache holds %d bytes, want 1 to %d", held, maxCacheBytes)
	}
}
