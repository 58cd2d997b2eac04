package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// readIndex makes reads linearizable without touching a disk. Reads share rounds,
// and one round is outstanding at a time.
//
// A member already holds everything that anyone has delivered in its view. So its
// round notes the latest timestamp held, confirms that a majority of the voters
// has promised no later epoch, and waits until that timestamp is delivered. A
// follower's round asks its upstream to run one, and waits for the position at
// which that ended.
type readIndex struct {
	requested, started uint64 // round numbers
	outstanding        *readRound
	confirmed          []readRound
	// caughtUpRound, unless 0, shows a follower that nothing delivered anywhere is missing.
	caughtUpRound uint64
}

type readRound struct {
	number uint64
	acks   membership.VoterSet
	// The history must reach both before the round's reads may proceed.
	untilTimestamp clock.Timestamp
	untilEntries   uint64
}

// followerRead is a follower's round that waits for one of this node's.
type followerRead struct{ followerRound, ownRound uint64 }

// request returns the round that will cover a read that begins now. That is never
// the outstanding one, which may have been confirmed before the read began.
func (r *readIndex) request() uint64 {
	r.requested = r.started + 1
	return r.requested
}

func (r *readIndex) needsRound() bool { return r.outstanding == nil && r.requested > r.started }

func (r *readIndex) startRound(self membership.Voter, untilTimestamp clock.Timestamp) uint64 {
	r.started++
	r.outstanding = &readRound{number: r.started, acks: membership.VoterSet{self}, untilTimestamp: untilTimestamp}
	return r.started
}

func (r *readIndex) recordAck(round uint64, voter membership.Voter) {
	if r.outstanding != nil && r.outstanding.number == round {
		r.outstanding.acks = append(r.outstanding.acks, voter)
	}
}

// recordResponse confirms a follower's round.
func (r *readIndex) recordResponse(round, entries uint64) {
	if r.outstanding != nil && r.outstanding.number == round {
		r.outstanding.untilEntries = entries
		r.confirm()
	}
}

func (r *readIndex) confirm() {
	r.confirmed = append(r.confirmed, *r.outstanding)
	r.outstanding = nil
}

// takeCompleted returns the latest round that position satisfies, or 0.
func (r *readIndex) takeCompleted(position *membership.Position) (round uint64) {
	for len(r.confirmed) > 0 {
		first := &r.confirmed[0]
		if position.Timestamp.Before(first.untilTimestamp) || position.Entries < first.untilEntries {
			break
		}
		round = first.number
		r.confirmed = r.confirmed[1:]
	}
	return round
}

// restart leaves unfinished rounds to a new one. Their responses may never come,
// and the updates that they wait for may not survive the view.
func (r *readIndex) restart() {
	if r.outstanding != nil || len(r.confirmed) > 0 {
		r.request()
		r.outstanding = nil
		r.confirmed = nil
	}
}
