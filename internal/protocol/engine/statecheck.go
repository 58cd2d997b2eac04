package engine

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

const (
	maxDigests = 8
	// States are compared after a change, at most every minStateCheckInterval, and
	// for at most one part in stateCheckCostRatio of the time.
	minStateCheckInterval = 2 * time.Second
	stateCheckCostRatio   = 1000
	// seedPending is the MinSeedEntries of a node that has yet to take that snapshot.
	seedPending = math.MaxUint64
)

// digestList holds a node's latest digests, oldest first.
type digestList []*wire.StateDigest

func (l digestList) with(digest *wire.StateDigest) digestList {
	return append(l[max(0, len(l)+1-maxDigests):], digest)
}

// latest returns nil if there is no digest.
func (l digestList) latest() *wire.StateDigest {
	if len(l) == 0 {
		return nil
	}
	return l[len(l)-1]
}

// findComparable returns the digest that can be compared with other, or nil.
func (l digestList) findComparable(other *wire.StateDigest) *wire.StateDigest {
	if i := slices.IndexFunc(l, other.IsComparable); i >= 0 {
		return l[i]
	}
	return nil
}

// digestResult is the result of comparing this node's digest with the voters'.
type digestResult uint8

const (
	digestPending    digestResult = iota // no voter differs, and too few have reported
	digestConfirmed                      // a majority has the same state
	digestDisputed                       // a voter differs, and the rest could decide
	digestOutvoted                       // a majority has another state
	digestNoMajority                     // no state can get a majority
)

// compareDigests compares own with the comparable digests of a group's voters.
// With digestOutvoted it returns the majority. A state derived from an unconfirmed
// snapshot only repeats its donor's result, and counts only if all voters agree.
func compareDigests(own *wire.StateDigest, reports map[clock.ProcessID]*wire.StateDigest, voters membership.VoterSet) (digestResult, []clock.ProcessID) {
	votersByDigest := map[uint64][]clock.ProcessID{}
	var largest []clock.ProcessID
	anyDiffers := false
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		digest := reports[id]
		anyDiffers = anyDiffers || digest.Sum != own.Sum
		if !digest.Derived {
			votersByDigest[digest.Sum] = append(votersByDigest[digest.Sum], id)
			if len(votersByDigest[digest.Sum]) > len(largest) {
				largest = votersByDigest[digest.Sum]
			}
		}
	}
	majority, missingCount := voters.MajoritySize(), len(voters)-len(reports)
	switch {
	case len(votersByDigest[own.Sum]) >= majority || !anyDiffers && missingCount == 0:
		return digestConfirmed, nil
	case len(largest) >= majority:
		return digestOutvoted, largest
	case !anyDiffers:
		return digestPending, nil
	case len(largest)+missingCount < majority:
		return digestNoMajority, nil
	}
	return digestDisputed, nil
}

// stateChecker schedules comparisons of the application's state, and keeps their
// result in the node's stored Verification.
type stateChecker struct {
	verification *membership.Verification
	digests      digestList
	// initialDigest describes the state that the application was opened with, if known.
	initialDigest *wire.StateDigest
	// disputedEntries is the position that a confirmation must reach to end a dispute.
	disputedEntries uint64
	// installingConfirmed describes the peer's snapshot that is being installed.
	installingConfirmed bool

	// changed means that an entry has changed the state since the last check.
	changed     bool
	lastCheckAt time.Duration
	costs       [2]time.Duration // of the last two digests

	snapshotBytes       uint64
	checkpointRequested bool
	// uncheckpointedSince is when the first message after the last checkpoint was
	// delivered, or 0.
	uncheckpointedSince time.Duration
}

func (c *stateChecker) recordStart(metadata *history.Metadata, now time.Duration) {
	if metadata.Bytes > metadata.CheckpointBytes {
		c.uncheckpointedSince = now
	}
}

func (c *stateChecker) recordDelivery(delivered history.Delivered, now time.Duration) {
	if delivered.Kind == history.Messages {
		c.uncheckpointedSince = cmp.Or(c.uncheckpointedSince, now)
	} else if delivered.Kind == history.Checkpoint && !delivered.Duplicate {
		c.uncheckpointedSince = 0
	}
	switch delivered.Kind {
	case history.Messages, history.NewView, history.Timer:
		c.changed = true
	case history.Checkpoint, history.StateCheck:
		if !delivered.Duplicate {
			c.changed = false
			c.lastCheckAt = now
		}
	}
}

// cost takes the smaller of two samples, so that one pause delays no check.
func (c *stateChecker) cost() time.Duration { return min(c.costs[0], c.costs[1]) }

// isDue reports whether to propose a check, given the highest cost of any voter's digest.
func (c *stateChecker) isDue(now, cost time.Duration, isFirstMember bool) bool {
	interval := max(minStateCheckInterval, stateCheckCostRatio*cost)
	if c.verification.Disputed {
		return c.lastCheckAt == 0 || now-c.lastCheckAt >= max(minStateCheckInterval, 10*cost)
	}
	if !isFirstMember {
		interval *= 2
	}
	return c.verification.HasDigests && c.changed && now-c.lastCheckAt >= interval
}

func (c *stateChecker) isSeedPending() bool { return c.verification.MinSeedEntries == seedPending }

// recordPeerSnapshot is called before a peer's snapshot is installed. It reports
// whether the verification has changed.
func (c *stateChecker) recordPeerSnapshot(confirmed bool) bool {
	c.installingConfirmed = confirmed
	c.verification.Derived = c.verification.Derived || !confirmed
	return !confirmed
}

func (c *stateChecker) recordInstalledSnapshot(entries uint64) {
	c.digests = nil
	if c.installingConfirmed {
		c.verification.ConfirmedEntries = entries
		c.verification.Derived = false
	}
}

// recordConfirmation reports whether it ends a dispute.
func (c *stateChecker) recordConfirmation(entries uint64) (endsDispute bool) {
	v := c.verification
	if v.Disputed && entries < c.disputedEntries {
		return false
	}
	endsDispute = v.Disputed
	v.ConfirmedEntries = max(v.ConfirmedEntries, entries)
	v.Disputed = false
	v.Outvoted = false
	v.Derived = false
	return endsDispute
}

// recordDispute reports whether it begins a dispute.
func (c *stateChecker) recordDispute(entries uint64) (beginsDispute bool) {
	beginsDispute = !c.verification.Disputed
	c.verification.Disputed = true
	c.disputedEntries = max(c.disputedEntries, entries)
	return beginsDispute
}
