package engine

import (
	"fmt"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestViewChange_CountsEachMemberOnce(t *testing.T) {
	change := viewChange{members: parseVoters("12")}
	for _, id := range []clock.ProcessID{1, 1, 2} {
		testutil.AssertEqual(t, "all promised", change.addPromise(membership.Promise{From: newVoter(id)}), id == 2)
		testutil.AssertEqual(t, "all installed", change.addInstallAck(newVoter(id)), id == 2)
	}
}

func TestViewChange_FetchesOnlyMissingBaseEntries(t *testing.T) {
	held, missing, otherEpoch := newEntryAt(1), newEntryAt(2), newEntryAt(2)
	otherEpoch.Epoch.Counter++
	var change viewChange
	change.setPlan(&membership.Plan{Undelivered: []membership.EntrySource{{EntryID: held.EntryID, Holder: 2}, {EntryID: missing.EntryID, Holder: 3}}})
	testutil.AssertEqual(t, "accepted before the prefix", change.addBaseEntry(3, missing), false)

	change.beginBase(entryList{held, otherEpoch})
	testutil.AssertEqual(t, "request to node 2", change.beginRequest(2), "[]")
	testutil.AssertEqual(t, "request to node 3", change.beginRequest(3), []membership.EntryID{missing.EntryID})
	for i, entry := range []*history.Entry{held, newEntryAt(9), otherEpoch, missing, missing} {
		testutil.AssertEqual(t, fmt.Sprint("acceptance of response ", i), change.addBaseEntry(3, entry), i == 3)
	}
	testutil.AssertEqual(t, "missing count", change.missingCount, 0)
	testutil.AssertEqual(t, "base", change.base.ids(), entryList{held, missing}.ids())
}
