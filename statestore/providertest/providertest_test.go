package providertest_test

import (
	"testing"

	"github.com/tabled/tabled/statestore/providertest"
)

func TestExampleProviderConforms(t *testing.T) { providertest.Run(t, newMapProvider) }
