package engine

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// peerExpiryTicks is how long a disconnected peer stays in the table.
const peerExpiryTicks = 1200 * TimeoutTicks

// peer is the latest known state of another node. A new link resets it.
type peer struct {
	id          clock.ProcessID
	address     []clock.ProcessID // holds id, so that sending allocates nothing
	incarnation uint64
	timeout     time.Duration // its failure timeout
	up          bool
	refused     bool         // a dial was refused while this node was starting
	idleTicks   int          // since its last bytes
	status      *wire.Status // nil until its first heartbeat on this link
	forked      bool         // its history differs from this node's
	digests     digestList
	speed       peerSpeed
	// wallOffset is its wall clock less this node's monotonic clock.
	wallOffset time.Duration

	capabilities, commonCapabilities []uint64
	hasOwnCapabilities               bool // it has been sent this node's current ones

	// As a donor.
	donorBackoffUntil int  // the tick until which it is not asked for history
	avoidUntil        int  // the tick until which any other upstream is preferred
	snapshotUnusable  bool // this node's application cannot resume from its snapshot

	// As a follower.
	hasCaughtUp bool
	fetch       *wire.Fetch // its request that has yet to be served
	stream      *stream
	forwards    forwardQueue
	read        followerRead
}

// peerTable holds the other nodes, and answers which of them reach each other.
type peerTable struct {
	state       *membership.State // this node's; read only
	incarnation uint64            // this node's
	all         []*peer           // sorted by ID
}

func (t *peerTable) search(id clock.ProcessID) (index int, found bool) {
	return slices.BinarySearchFunc(t.all, id, func(p *peer, id clock.ProcessID) int { return cmp.Compare(p.id, id) })
}

// get returns a peer, or nil.
func (t *peerTable) get(id clock.ProcessID) *peer {
	if i, found := t.search(id); found {
		return t.all[i]
	}
	return nil
}

func (t *peerTable) getOrAdd(id clock.ProcessID) *peer {
	i, found := t.search(id)
	if !found {
		t.all = slices.Insert(t.all, i, &peer{id: id, address: []clock.ProcessID{id}})
	}
	return t.all[i]
}

func (t *peerTable) connect(id clock.ProcessID, incarnation uint64, timeout, now time.Duration) *peer {
	p := t.getOrAdd(id)
	*p = peer{id: id, address: p.address, incarnation: incarnation, timeout: timeout, up: true}
	p.speed.lastHeartbeatAt = now
	return p
}

// tick expires peers disconnected for peerExpiryTicks, and returns those that have timed out.
// A link has the longer timeout of its two ends, because a peer sends heartbeats
// at the rate of its own.
func (t *peerTable) tick(ownTimeout time.Duration) (timedOut []*peer) {
	for _, p := range t.all {
		p.idleTicks++
		idleTime := time.Duration(p.idleTicks) * (ownTimeout / TimeoutTicks)
		if p.up && idleTime > max(ownTimeout, p.timeout) {
			timedOut = append(timedOut, p)
		}
	}
	t.all = slices.DeleteFunc(t.all, func(p *peer) bool {
		// A non-voter may have a new ID in each run, so its record is of no further use.
		return !p.up && (p.idleTicks > peerExpiryTicks || p.status != nil && p.status.Mode == wire.ModeNonVoter)
	})
	return timedOut
}

func (t *peerTable) discardPendingSamples(now time.Duration) {
	for _, p := range t.all {
		p.speed.discardPendingSamples(now)
	}
}

func (t *peerTable) contains(matches func(*peer) bool) bool {
	return slices.ContainsFunc(t.all, matches)
}

// isOtherGroup reports whether a peer that has sent a status is of another group.
func (t *peerTable) isOtherGroup(p *peer) bool {
	return p.status.Group != 0 && t.state.Group != 0 && p.status.Group != t.state.Group
}

// canReplicateWith reports whether history can pass between this node and p,
// which may be nil.
func (t *peerTable) canReplicateWith(p *peer) bool {
	return p != nil && p.up && p.status != nil && !t.isOtherGroup(p) && !p.forked && !p.status.Leaving
}

// isViewCandidate reports whether this node could be in a view with p, which may be nil.
func (t *peerTable) isViewCandidate(p *peer) bool {
	return t.canReplicateWith(p) && p.status.Mode == wire.ModeVoter && !p.status.Starting
}

// viewCandidates yields the peers that this node could be in a view with.
func (t *peerTable) viewCandidates() iter.Seq[*peer] {
	return func(yield func(*peer) bool) {
		for _, p := range t.all {
			if t.isViewCandidate(p) && !yield(p) {
				return
			}
		}
	}
}

// reaches reports whether a voter is this node or a view candidate.
func (t *peerTable) reaches(voter membership.Voter) bool {
	p := t.get(voter.Process)
	return voter == t.state.Self || t.isViewCandidate(p) && p.status.Self == voter
}

func (t *peerTable) reachesAll(voters membership.VoterSet) bool {
	return !slices.ContainsFunc(voters, func(voter membership.Voter) bool { return !t.reaches(voter) })
}

// areLinked reports whether two nodes that this node reaches also reach each other.
func (t *peerTable) areLinked(a, b clock.ProcessID) bool {
	return a == b || t.reportsLink(a, b) && t.reportsLink(b, a)
}

func (t *peerTable) reportsLink(from, to clock.ProcessID) bool {
	switch t.state.Self.Process {
	case from:
		return true
	case to:
		return slices.Contains(t.get(from).status.Links, t.incarnation)
	}
	return slices.Contains(t.get(from).status.Links, t.get(to).incarnation)
}

// findLargestClique returns the largest subset whose nodes all reach each other,
// and among equals the one with the lower IDs.
func (t *peerTable) findLargestClique(nodes membership.VoterSet) membership.VoterSet {
	if len(nodes) == 0 {
		return nil
	}
	first, rest := nodes[0], nodes[1:]
	neighbours := rest.Filter(func(voter membership.Voter) bool { return t.areLinked(first.Process, voter.Process) })
	largest := t.findLargestClique(neighbours).With(first)
	if len(neighbours) < len(rest) {
		if withoutFirst := t.findLargestClique(rest); len(withoutFirst) > len(largest) {
			return withoutFirst
		}
	}
	return largest
}

func (t *peerTable) isClique(nodes membership.VoterSet) bool {
	return len(t.findLargestClique(nodes)) == len(nodes)
}
