// Package logtest is the conformance suite of [log.Log]. Every backend runs it,
// and each case is named for a sentence of the contract.
//
// The suite assumes nothing of offsets but their order. It cannot break a
// network, so [log.ErrUnavailable] and [log.ErrUnknownOutcome] are left to each
// backend's own tests.
package logtest

import (
	"testing"

	"github.com/tabled/tabled/log"
)

// FillerPrefix starts the keys that [Harness.Compact] may write. The suite
// ignores their records.
const FillerPrefix = "~filler"

// Harness is a backend under test. Its flags declare where the backend differs
// from a log that supports everything. What a log cannot keep it must refuse,
// with [log.ErrRefused].
type Harness struct {
	// Create makes a new, empty log and returns a function that opens it. The
	// suite closes what it opens, and may then open the log again, as a restart.
	Create func(t *testing.T, opts log.CreateOptions) (open func() log.Log)
	// Compact has the real compactor run over all that is written, and returns
	// when it has. It may write keys that start with [FillerPrefix].
	Compact func(t *testing.T, lg log.Log)

	// NoEmptyValues declares that a value needs at least one byte.
	NoEmptyValues bool
	// TextKeysOnly declares that a key must be UTF-8, and not empty.
	TextKeysOnly bool
	// NoKeyless declares that a record needs a key.
	NoKeyless bool
	// TextHeadersOnly declares that headers are a map of strings: they come
	// back in any order, and one that repeats, is nil or is not UTF-8 is refused.
	TextHeadersOnly bool
	// NoTombstoneGrace declares that compaction removes tombstones at once.
	NoTombstoneGrace bool
}

// Run runs every case, one after another, as subtests of t.
func Run(t *testing.T, h Harness) {
	for _, c := range []struct {
		name string
		run  func(*testing.T, Harness)
	}{
		{"Info/DescribesTheLog", infoDescribes},
		{"Info/ZeroOptionsGiveDefaults", infoDefaults},
		{"Info/IdentityIsLastingAndUnique", infoIdentity},
		{"Route/IsStableAndInRange", routeIsStable},
		{"End/NamesTheLogAndEveryPartition", endNamesAll},
		{"End/IsPastAcknowledgedWrites", endIsPastWrites},

		{"Append/StoresOneBatchAndNamesItsLast", appendStoresBatches},
		{"Append/IgnoresOffsets", appendIgnoresOffsets},
		{"Append/StoresTimeToTheMillisecond", appendStoresTime},
		{"Append/NeitherChangesNorKeepsRecords", appendBorrows},
		{"Append/KeepsOrRefusesEveryShapeOfRecord", appendKeepsShapes},
		{"Append/TakesRecordsAtTheLimits", appendAtLimits},
		{"Append/RefusalStoresNothing", appendRefuses},
		{"Append/CancelledIsNotStoredOrSaysUnknown", appendCancelled},
		{"Append/IsSafeForConcurrentUse", appendConcurrently},
		{"Append/SurvivesARestart", appendSurvivesRestart},
		{"Check/DecidesOrIsRefused", checkDecides},
		{"Check/NothingComesBetween", checkExcludes},
		{"Check/CanReadAllThatIsAhead", checkCanRead},
		{"Check/CancelledStoresNothingAndBlocksNoOne", checkCancelled},
		{"Check/RejectedBatchDisplacesNothingInCompaction", checkLoserStaysOut},

		{"Read/StartsAtItsPosition", readFromPosition},
		{"Read/ResumesFromAnyBatch", readResumes},
		{"Read/DeliversNewBatches", readTails},
		{"Read/TakesOnlyTheGivenPartitions", readSubset},
		{"Read/IsSerialInAPartition", readIsSerial},
		{"Read/CallsEveryPartitionAndKeepsIdleOnesFresh", readWhileIdle},
		{"Read/AsOfCoversEarlierWrites", readAsOf},
		{"Read/ReturnsTheContextsError", readCancelled},
		{"Read/ReturnsFnsErrorAfterEveryCall", readFnFails},
		{"Read/AnotherLogsPositionIsStale", readOtherLog},
		{"Read/PositionPastTheEndIsStale", readPastEnd},

		{"Compact/KeepsTheLatestAndSaysWhenExact", compactKeepsLatest},
		{"Compact/MissedTombstoneIsStale", compactMakesStale},
		{"Compact/EveryGapIsReported", compactReportsGaps},
		{"Compact/RejectedBatchIsNoGap", compactRejectedIsNoGap},

		{"Close/EndsCallsInProgress", closeEndsReads},
		{"Close/LaterCallsGetErrClosed", closeIsFinal},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, h) })
	}
}
