package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestConsistencyChecker_ComparesRecentPositions(t *testing.T) {
	var checker consistencyChecker
	checker.recordPosition(membership.Position{Entries: 5, Hash: 1})
	for position, expected := range map[membership.Position]bool{
		{Entries: 5, Hash: 1}: false, {Entries: 5, Hash: 2}: true, {Entries: 5 + recentPositionCount, Hash: 2}: false,
	} {
		testutil.AssertEqual(t, fmt.Sprint("contradiction of ", position), checker.contradicts(position), expected)
	}
}

func TestConsistencyChecker_DetectsRollback(t *testing.T) {
	view := &membership.View{Epoch: membership.Epoch{Counter: 4}, Members: parseVoters("12")}
	var checker consistencyChecker
	checker.recordFullyAcked(membership.EntryID{Epoch: view.Epoch, Timestamp: newEntryAt(20).Timestamp})
	stored := []membership.AckWatermark{{Voter: newVoter(3), Epoch: membership.Epoch{Counter: 2}}}
	for name, test := range map[string]struct {
		id        clock.ProcessID
		installed uint64
		latest    clock.Time
		expected  bool
	}{
		"holds what it acknowledged": {2, 4, 20, false},
		"lost an entry":              {2, 4, 19, true},
		"lost the view":              {2, 3, 99, true},
		"has a later view":           {2, 5, 1, false},
		"former member":              {3, 2, 1, false},
		"former member lost a view":  {3, 1, 1, true},
		"never a member":             {4, 0, 0, false},
	} {
		watermark := checker.findAckWatermark(test.id, stored, view)
		testutil.AssertEqual(t, name, isRolledBack(watermark, membership.Epoch{Counter: test.installed}, newEntryAt(test.latest).Timestamp), test.expected)
	}
}

func TestCompareDigests(t *testing.T) {
	// A letter is one voter's state, with this node's first. Upper case is derived from an
	// unconfirmed snapshot, and a dash has not reported.
	for states, expected := range map[string]digestResult{
		"a": digestConfirmed, "aa-": digestConfirmed, "aab": digestConfirmed, "aAA": digestConfirmed,
		"a--": digestPending, "aA-": digestPending,
		"ab-": digestDisputed, "aabb-": digestDisputed,
		"abb": digestOutvoted, "aabbb": digestOutvoted,
		"ab": digestNoMajority, "abc": digestNoMajority, "abB": digestNoMajority,
	} {
		reports := map[clock.ProcessID]*wire.StateDigest{}
		for i, state := range states {
			if state != '-' {
				reports[clock.ProcessID(i+1)] = &wire.StateDigest{Sum: uint64(strings.ToLower(states)[i]), Derived: state < 'a'}
			}
		}
		comparison, _ := compareDigests(reports[1], reports, parseVoters("12345"[:len(states)]))
		testutil.AssertEqual(t, "result for "+states, comparison, expected)
	}
}

func TestStateChecker_SchedulesChecks(t *testing.T) {
	for name, test := range map[string]struct {
		isFirstMember, isDisputed bool
		cost, expectedInterval    time.Duration
	}{
		"first member":     {true, false, 0, 2 * time.Second},
		"other member":     {false, false, 0, 4 * time.Second},
		"expensive digest": {true, false, 60 * ms, time.Minute},
		"disputed":         {false, true, 60 * ms, 2 * time.Second},
	} {
		checker := stateChecker{verification: &membership.Verification{HasDigests: true, Disputed: test.isDisputed}}
		checker.recordDelivery(history.Delivered{Entry: &history.Entry{Kind: history.StateCheck}}, time.Hour)
		dueAt := time.Hour + test.expectedInterval
		testutil.AssertEqual(t, name+": due without a change", checker.isDue(dueAt, test.cost, test.isFirstMember), test.isDisputed)
		checker.recordDelivery(history.Delivered{Entry: newEntryAt(1)}, time.Hour)
		testutil.AssertEqual(t, name+": due early", checker.isDue(dueAt-1, test.cost, test.isFirstMember), false)
		testutil.AssertEqual(t, name+": due", checker.isDue(dueAt, test.cost, test.isFirstMember), true)
	}
}

func TestStateChecker_EarlierConfirmationKeepsDispute(t *testing.T) {
	checker := stateChecker{verification: new(membership.Verification)}
	testutil.AssertEqual(t, "dispute begins", []bool{checker.recordDispute(10), checker.recordDispute(20)}, []bool{true, false})
	testutil.AssertEqual(t, "dispute ends", []bool{checker.recordConfirmation(19), checker.recordConfirmation(20)}, []bool{false, true})
	testutil.AssertEqual(t, "verification", *checker.verification, membership.Verification{ConfirmedEntries: 20})
}
