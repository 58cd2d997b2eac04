package engine

import (
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestReadIndex_NeverJoinsOutstandingRound(t *testing.T) {
	var reads readIndex
	testutil.AssertEqual(t, "rounds of two reads", []uint64{reads.request(), reads.request()}, "[1 1]")
	reads.startRound(newVoter(1), clock.Timestamp{})
	testutil.AssertEqual(t, "round of a later read", reads.request(), 2)
	testutil.AssertEqual(t, "round needed while one is outstanding", reads.needsRound(), false)
	reads.confirm()
	testutil.AssertEqual(t, "round needed afterwards", reads.needsRound(), true)
}

func TestReadIndex_WaitsForResponseAndPosition(t *testing.T) {
	timestamp := newEntryAt(5).Timestamp
	reached := membership.Position{Entries: 8, Timestamp: timestamp}
	for name, test := range map[string]struct {
		responseRound uint64
		position      membership.Position
		restarts      bool
		expectedRound uint64
	}{
		"complete":                  {1, reached, false, 1},
		"response to another round": {2, reached, false, 0},
		"too few entries":           {1, membership.Position{Entries: 7, Timestamp: timestamp}, false, 0},
		"timestamp not delivered":   {1, membership.Position{Entries: 8}, false, 0},
		"view ended":                {1, reached, true, 0},
	} {
		var reads readIndex
		reads.request()
		reads.startRound(newVoter(1), timestamp)
		reads.recordResponse(test.responseRound, 8)
		if test.restarts {
			reads.restart()
		}
		testutil.AssertEqual(t, name, reads.takeCompleted(&test.position), test.expectedRound)
		testutil.AssertEqual(t, name+": new round", reads.needsRound(), test.restarts)
	}
}
