package statemachine

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

var startTime = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func addResults(log *keyedResultLog, firstIndex, count uint64, encoded []byte, now time.Time, ttl time.Duration) {
	for index := firstIndex; index < firstIndex+count; index++ {
		log.add(index, encoded, now, ttl)
	}
}

func assertStored(t *testing.T, log *keyedResultLog, expected map[uint64]bool) {
	t.Helper()
	for index, isExpected := range expected {
		_, isStored := log.find(index)
		testutil.AssertEqual(t, fmt.Sprint("whether result ", index, " is stored"), isStored, isExpected)
	}
}

func TestKeyedResultLog_KeepsResultForItsTTLAndTheKeyWindow(t *testing.T) {
	const pageCount = resultPageSize // at least one page of results
	log := new(keyedResultLog)
	addResults(log, 1, pageCount, []byte{1}, startTime, time.Hour)
	addResults(log, 1000, tomcast.KeyWindow+2*pageCount, []byte{2}, startTime, 0)
	addResults(log, 1e6, pageCount, []byte{3}, startTime.Add(tomcast.DefaultKeyTTL), 0)
	assertStored(t, log, map[uint64]bool{1: true, 999: false, 1000: true})

	addResults(log, 2e6, pageCount, []byte{4}, startTime.Add(time.Hour), 0)
	assertStored(t, log, map[uint64]bool{1: true, 1000: false, 1000 + 4*pageCount: true})

	addResults(log, 3e6, pageCount, []byte{5}, startTime.Add(2*time.Hour), 0)
	assertStored(t, log, map[uint64]bool{1: false, 1000 + 5*pageCount: true})
}

func TestKeyedResultLog_ByteLimitEvictsFromLargestTTLClass(t *testing.T) {
	log := new(keyedResultLog)
	addResults(log, 1, 1, make([]byte, 1000), startTime, tomcast.MaxKeyTTL)
	addResults(log, 2, 64, make([]byte, MaxResultBytes/64), startTime, 0)
	assertStored(t, log, map[uint64]bool{1: true, 2: false, 3: true, 65: true})
}

func TestKeyedResultLog_FindsEverySizeAfterRestore(t *testing.T) {
	const count = 2 * resultPageSize
	newResult := func(index uint64) []byte { return bytes.Repeat([]byte{byte(index)}, int(index*7%count)) }
	original := newHolder(t, 0)
	for index := uint64(1); index <= count; index++ {
		original.keyedResults.add(index, newResult(index), startTime, time.Duration(index%5)*time.Hour)
	}
	snapshot := original.takeSnapshot()
	original.keyedResults.add(count+1, []byte{1}, startTime, 0)
	restored := newHolder(t, 0)
	restored.restoreFrom(snapshot)
	for index := uint64(1); index <= count; index++ {
		encoded, isStored := restored.keyedResults.find(index)
		if !isStored || !bytes.Equal(encoded, newResult(index)) {
			t.Fatalf("result %d is stored: %t, with %d bytes, expected %d", index, isStored, len(encoded), len(newResult(index)))
		}
	}
	assertStored(t, &restored.keyedResults, map[uint64]bool{count + 1: false})
}

func TestResultPage_IgnoresMalformedRecords(t *testing.T) {
	for _, records := range []string{"\x00", "\x00\x05abc", "\xff\xff", "\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		_, isStored := (&resultPage{records: []byte(records)}).find(0)
		testutil.AssertEqual(t, fmt.Sprintf("whether %q has a result", records), isStored, false)
	}
}

func TestOutcomeLog_ReportsEvictedIndexAsDropped(t *testing.T) {
	log := new(outcomeLog)
	for block := range uint64(maxOutcomeBlocks + 2) {
		log.add(block*outcomeBlockSize+1, outcomeRefused)
		log.add(block*outcomeBlockSize+2, outcomeRejected)
	}
	_, err := log.find(1)
	resume := testutil.RequireErrorAs[*tomcast.DroppedError](t, err).Resume
	testutil.AssertEqual(t, "Resume", resume, outcomeBlockSize-1)
	for offset, expected := range []outcome{outcomeApplied, outcomeRefused, outcomeRejected, outcomeApplied} {
		actual, err := log.find(resume + 1 + uint64(offset))
		testutil.RequireNoError(t, err)
		testutil.AssertEqual(t, "the outcome", actual, expected)
	}
}
