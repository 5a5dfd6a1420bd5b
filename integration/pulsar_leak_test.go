package integration

import (
	"testing"

	"github.com/tabled/tabled/internal/tabletest"
)

func TestPulsarCloseAtAnyMoment(t *testing.T) { tabletest.Leaks(t, pulsarHarness(sharedPulsar(t))) }
