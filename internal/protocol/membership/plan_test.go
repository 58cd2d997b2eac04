package membership

import (
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
)

// parseVoters returns a voter for each digit, with store 1.
func parseVoters(digits string) (voters VoterSet) {
	for _, digit := range digits {
		voters = voters.With(Voter{clock.ProcessID(digit - '0'), 1})
	}
	return voters
}

func newEpoch(counter uint64) Epoch { return Epoch{counter, Voter{1, 1}} }

func newView(counter uint64, voters, oldVoters string) View {
	return View{Group: 7, Epoch: newEpoch(counter), Voters: parseVoters(voters), OldVoters: parseVoters(oldVoters)}
}

// newPromise is from a node that holds, undelivered, node 1's updates at the given times.
func newPromise(id clock.ProcessID, installed View, times ...clock.Time) Promise {
	promise := Promise{From: Voter{id, 1}, Installed: installed, AppVersion: uint32(10 - id)}
	for _, time := range times {
		promise.Undelivered = append(promise.Undelivered, EntryID{installed.Epoch, clock.Timestamp{Time: time, Process: 1}})
	}
	return promise
}

func TestView_HasQuorum(t *testing.T) {
	for name, test := range map[string]struct {
		view                  View
		present               VoterSet
		established, expected bool
	}{
		"two of three":             {newView(1, "123", ""), parseVoters("13"), true, true},
		"half of four":             {newView(1, "1234", ""), parseVoters("12"), true, false},
		"a non-voter is ignored":   {newView(1, "123", ""), parseVoters("14"), true, false},
		"a wiped disk is ignored":  {newView(1, "123", ""), VoterSet{{1, 1}, {2, 99}}, true, false},
		"joint, both majorities":   {newView(1, "124", "123"), parseVoters("12"), false, true},
		"joint, new majority only": {newView(1, "124", "123"), parseVoters("14"), false, false},
		"joint, old majority only": {newView(1, "124", "123"), parseVoters("13"), false, false},
		"established, new only":    {newView(1, "124", "123"), parseVoters("14"), true, true},
	} {
		testutil.AssertEqual(t, name, test.view.HasQuorum(test.present, test.established), test.expected)
	}
}

func TestNextView(t *testing.T) {
	stable, joint := newView(1, "123", ""), newView(1, "124", "123")
	for name, test := range map[string]struct {
		parent             View
		established        bool
		members, newVoters string
		// An empty expectedVoters means that the view is refused.
		expectedVoters, expectedOldVoters string
	}{
		"bootstrap with every voter":     {View{}, false, "123", "123", "123", ""},
		"bootstrap with a majority":      {View{}, false, "12", "123", "", ""},
		"majority":                       {stable, true, "23", "", "123", ""},
		"minority":                       {stable, true, "2", "", "", ""},
		"member without a vote":          {stable, true, "124", "", "", ""},
		"unchanged voter set":            {stable, true, "12", "123", "123", ""},
		"voter change":                   {stable, true, "124", "1234", "1234", "123"},
		"change without a new majority":  {stable, true, "14", "1234", "", ""},
		"change without an old majority": {stable, true, "14", "124", "", ""},
		"second change is postponed":     {joint, false, "12", "12", "124", "123"},
		"second change once established": {joint, true, "12", "12", "12", "124"},
		"established change ends":        {joint, true, "14", "", "124", ""},
	} {
		t.Run(name, func(t *testing.T) {
			next, ok := NextView(test.parent, test.established, parseVoters(test.members), parseVoters(test.newVoters))
			testutil.AssertEqual(t, "accepted", ok, test.expectedVoters != "")
			if ok {
				testutil.AssertEqual(t, "voters", next.Voters, parseVoters(test.expectedVoters))
				testutil.AssertEqual(t, "old voters", next.OldVoters, parseVoters(test.expectedOldVoters))
			}
		})
	}
}

func TestPlanView_ChoosesUndeliveredEntries(t *testing.T) {
	older, newer := newView(1, "123", ""), newView(2, "123", "")
	furthest := newPromise(2, newer)
	furthest.Delivered = Position{Entries: 9, Timestamp: clock.Timestamp{Time: 5, Process: 1}}
	for name, test := range map[string]struct {
		promises        []Promise
		expectedHolders map[clock.Time]clock.ProcessID
		expectedDonor   clock.ProcessID
	}{
		"union of one view":          {[]Promise{newPromise(1, newer, 5), newPromise(2, newer, 5, 6)}, map[clock.Time]clock.ProcessID{5: 1, 6: 2}, 1},
		"highest epoch, not longest": {[]Promise{newPromise(1, older, 3, 4, 5), newPromise(2, newer, 6)}, map[clock.Time]clock.ProcessID{6: 2}, 1},
		"after the delivered prefix": {[]Promise{newPromise(1, newer, 4, 5, 6), furthest}, map[clock.Time]clock.ProcessID{6: 1}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := PlanView(Proposal{Epoch: newEpoch(3), Group: 99}, test.promises)
			testutil.RequireNoError(t, err)
			holders := map[clock.Time]clock.ProcessID{}
			for _, source := range plan.Undelivered {
				holders[source.Timestamp.Time] = source.Holder
			}
			testutil.AssertEqual(t, "holders", holders, test.expectedHolders)
			testutil.AssertEqual(t, "donor", plan.Donor, test.expectedDonor)
			testutil.AssertEqual(t, "time of the view's entry", plan.Timestamp.Time, clock.Time(7))
			testutil.AssertEqual(t, "group", plan.View.Group, newer.Group)
			testutil.AssertEqual(t, "lowest version", plan.View.AppVersion, uint32(8))
			testutil.AssertEqual(t, "valid", plan.IsValid(parseVoters("12")), true)
			testutil.AssertEqual(t, "valid for other members", plan.IsValid(parseVoters("123")), false)
		})
	}
}

func TestPlanView_Refuses(t *testing.T) {
	view := newView(2, "123", "")
	ahead := newPromise(2, view)
	ahead.Delivered.Entries = 1
	ahead.DeliveredIn = newEpoch(3)
	for name, test := range map[string]struct {
		counter  uint64
		promises []Promise
		expected error
	}{
		"minority":                    {4, []Promise{newPromise(1, view)}, ErrNoQuorum},
		"wiped disk":                  {4, []Promise{newPromise(1, view), {From: Voter{2, 99}}}, ErrNoQuorum},
		"delivered from a later view": {4, []Promise{newPromise(1, view), ahead}, ErrStaleParent},
		"counter of the parent":       {2, []Promise{newPromise(1, view), newPromise(2, view)}, ErrEpochReused},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := PlanView(Proposal{Epoch: newEpoch(test.counter)}, test.promises)
			testutil.AssertErrorIs(t, err, test.expected)
		})
	}
}
