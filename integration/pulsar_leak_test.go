package integration

import (
	"testing"

	"github.com/tabled/tabled/internal/testkit/tabletest"
)

func TestPulsarCloseAtAnyMoment(t *testing.T) { tabletest.Leaks(t, pulsarHarness(sharedPulsar(t))) }
