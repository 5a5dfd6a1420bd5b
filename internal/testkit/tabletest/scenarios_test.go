package tabletest_test

import (
	"testing"

	"github.com/tabled/tabled/internal/testkit/tabletest"
	"github.com/tabled/tabled/log/embedded"
)

func TestScenariosOnEmbedded(t *testing.T) {
	tabletest.Scenarios(t, tabletest.Backend{Harness: harness(embedded.Config{})})
}

func TestLeaksOnEmbedded(t *testing.T) { tabletest.Leaks(t, harness(embedded.Config{})) }
