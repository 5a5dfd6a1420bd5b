package tabletest

import (
	"testing"

	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
)

// Backend is a harness, with the events that only some logs can meet. A nil
// function declares that this log cannot meet that one.
type Backend struct {
	logtest.Harness
	// Trim drops the history that the log keeps beside its compacted form.
	Trim func(t *testing.T, lg log.Log)
	// Grow raises the number of partitions to the given one.
	Grow func(t *testing.T, lg log.Log, partitions int)
	// AppendKeyless stores a record with no key in a log of one partition, as
	// another client would. It is needed if the harness declares NoKeyless.
	AppendKeyless func(t *testing.T, lg log.Log)
}

// Scenarios runs, as parallel subtests of t, the cases that a table must get
// right on any backend. Each has a new log.
func Scenarios(t *testing.T, b Backend) {
	cases := map[string]func(*testing.T, Backend){
		"NoZombies/WriteFollowsTheDelete": purgeOvertakes(rows{"a": "1", "c": "1"}, "b", "c=1"),
		"NoZombies/DeleteIsLast":          purgeOvertakes(rows{"a": "1"}, "b"),
		"NoZombies/EveryKeyIsDeleted":     purgeOvertakes(rows{}, "a b"),
		"NoZombies/StateOfAnotherLog":     stateOfAnotherLog,
		"NoRebuild/ViewKeepsUp":           viewKeepsUp,
		"NoRebuild/TombstoneIsStillThere": briefAbsence,

		"Ready/LoadingIsNotAbsent":      loadingIsNotAbsent,
		"Ready/RefreshWaitsForTheApply": refreshWaitsForTheApply,
		"Ready/NothingEndsALoad":        nothingEndsALoad,

		"Fold/LiveAndReplayAgree":      liveAndReplayAgree,
		"Fold/MetadataMatchesTheValue": metadataMatchesTheValue,
		"Fold/TwoSources":              twoSources,
		"Fold/SizeLimits":              sizeLimits,

		"Watch/OnlyLaterDeletesAreTold":   onlyLaterDeletesAreTold,
		"Watch/NoGapAndNoRepeat":          noGapAndNoRepeat,
		"Watch/ResumeAroundADelete":       resumeAroundADelete(false),
		"Watch/ResumeAroundAPurgedDelete": resumeAroundADelete(true),
		"Watch/BadListenersHarmNoOne":     badListeners,

		"Events/PagesHaveNoSilentGap": pagesHaveNoSilentGap,

		"Linearizable/FirstStateHasOneWinner": firstStateHasOneWinner,
	}
	if b.Grow != nil {
		cases["Fold/GrownPartitions"] = grownPartitions
	}
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, b)
		})
	}
}
