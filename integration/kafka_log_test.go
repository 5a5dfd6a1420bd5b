package integration

import (
	"testing"

	"github.com/tabled/tabled/internal/logtest"
)

func TestKafkaLogConformance(t *testing.T) {
	logtest.Run(t, kafkaHarness(sharedKafka(t)))
}
