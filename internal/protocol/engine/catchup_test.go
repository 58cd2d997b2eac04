package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestCatchUp_ExpectsOnlyOutstandingResponse(t *testing.T) {
	var c catchUp
	donor := new(peer)
	c.setDonor(donor)
	id := c.newFetch(membership.Position{}, true).RequestID
	testutil.AssertEqual(t, "response", c.isExpected(donor, id), true)
	testutil.AssertEqual(t, "response from another peer", c.isExpected(new(peer), id), false)
	testutil.AssertEqual(t, "second fetch allowed", c.canFetch(), false)
	c.cancelFetch()
	c.newFetch(membership.Position{}, true)
	testutil.AssertEqual(t, "response to the cancelled fetch", c.isExpected(donor, id), false)
}

func TestCatchUp_AcceptsContiguousChunks(t *testing.T) {
	for name, test := range map[string]struct {
		snapshotEntries, offset, expectedOffset uint64
		expectedAccepted                        bool
	}{
		"last chunk":              {5, 4, 8, true},
		"gap":                     {5, 6, 4, false},
		"middle of another":       {6, 4, 4, false},
		"start of a new snapshot": {6, 0, 4, true},
	} {
		var c catchUp
		c.addChunk(&wire.SnapshotChunk{SnapshotEntries: 5, Size: 8, Data: []byte("data")})
		accepted := c.addChunk(&wire.SnapshotChunk{SnapshotEntries: test.snapshotEntries, Size: 8, Offset: test.offset, Data: []byte("data")})
		testutil.AssertEqual(t, name+": accepted", accepted, test.expectedAccepted)
		testutil.AssertEqual(t, name+": next offset", c.newFetch(membership.Position{}, false).Offset, test.expectedOffset)
		testutil.AssertEqual(t, name+": installing", c.installingSnapshot, test.expectedOffset == 8)
	}
}

func TestStreamSet_PushesWithinWindowAndBuffer(t *testing.T) {
	entryBytes := newEntryAt(0).Size() // one entry is one send window
	for name, test := range map[string]struct {
		deliveredCount, processedCount uint64
		expectedEntryCount             int
		expectedResults                []wire.FetchResult
	}{
		"caught up":         {2, 0, 2, []wire.FetchResult{wire.FetchStreaming}},
		"window is full":    {4, 0, 2, nil},
		"window has moved":  {4, 1, 3, nil},
		"behind the buffer": {6, 0, 0, []wire.FetchResult{wire.FetchMore}},
	} {
		streams := streamSet{windowBytes: entryBytes, enabled: true}
		var end membership.Position
		for i := range test.deliveredCount {
			delivered := history.Locate(end, newEntryAt(clock.Time(i+1)), false)
			streams.append(delivered, true)
			end = delivered.After
		}
		streams.trim(end)
		var results []wire.FetchResult
		follower := new(stream)
		entryCount := 0
		isOpen := streams.push(follower, test.processedCount*entryBytes, func(frame wire.Frame) {
			if done, ok := frame.(*wire.FetchDone); ok {
				results = append(results, done.Result)
			} else {
				entryCount++
			}
		})
		testutil.AssertEqual(t, name+": entries", entryCount, test.expectedEntryCount)
		testutil.AssertEqual(t, name+": results", results, test.expectedResults)
		testutil.AssertEqual(t, name+": open", isOpen, test.expectedEntryCount > 0)
	}
}

func TestCatchUpThrottle_HelpsOnlyVoterOfSimilarSpeed(t *testing.T) {
	for laggingRate, isThrottled := range map[uint64]bool{500: false, 950: true, 1050: true, 2000: false} {
		var throttle catchUpThrottle
		throttle.update(&wire.Status{}, 10_000, time.Second)
		throttle.update(&wire.Status{ProcessedBytes: laggingRate}, 11_000, 2*time.Second)
		testutil.AssertEqual(t, "90% of the rate allowed", throttle.allows(11_900, 3*time.Second), true)
		testutil.AssertEqual(t, fmt.Sprint("full rate refused beside ", laggingRate), !throttle.allows(12_000, 3*time.Second), isThrottled)
		testutil.AssertEqual(t, "timer set", throttle.resumeAt > 3*time.Second, isThrottled)
		throttle.update(nil, 12_000, 3*time.Second)
		testutil.AssertEqual(t, "allowed without a lagging voter", throttle.allows(99_000, 3*time.Second), true)
	}
}
