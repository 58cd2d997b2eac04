package history

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// maxFormerVoters bounds how many removed and replaced stores are recorded.
const maxFormerVoters = 1024

// Result is the disposition of a proposed entry.
type Result uint8

// [Metadata.Apply] returns all but the last two, which a sender infers.
const (
	Accepted       Result = iota // delivered
	KeyRepeated                  // its key was delivered before
	KeyConflict                  // its key was delivered before, with another payload
	KeyExpired                   // its key may have been delivered and evicted
	KeyLimit                     // its key is new, and the table is full
	LastVoter                    // it would have removed the only voter left
	OutOfSequence                // a resend of a delivered entry, or one after a gap
	SessionExpired               // its session was replaced or evicted
	InSnapshot                   // delivered, in a range that a snapshot replaced
	Unknown                      // the sender can no longer determine the result
)

// Outcome is a result and, for Accepted and KeyRepeated, the first message's
// index and timestamp.
type Outcome struct {
	Result    Result
	Index     uint64
	Timestamp clock.Timestamp
}

// FormerVoter records a store that has left the voter set.
type FormerVoter struct {
	membership.Voter
	Removed bool // on request; otherwise a new store replaced it
}

// Code implements [codec.Value].
func (f *FormerVoter) Code(c *codec.Coder) {
	f.Voter.Code(c)
	c.Bool(&f.Removed)
}

// viewEnd records the last view of which a voter was a member, once that has ended.
type viewEnd struct {
	voter   membership.Voter
	epoch   membership.Epoch
	entries uint64 // the length of the history before the next view's entry
}

// Metadata is the protocol's own replicated state: a pure function of the entries
// delivered, and so the same on every node at the same position. Every snapshot
// carries it. The zero value is the start of history.
type Metadata struct {
	membership.Position
	// View is the last one delivered, with the AppVersion of any later VersionGate.
	View membership.View
	// VotersFinal is false from a voter change until an update follows it, which
	// shows that every member knows the change to be established.
	VotersFinal bool
	// CheckpointBytes is the position, in bytes, of the last Checkpoint entry.
	CheckpointBytes uint64

	sessions     sessionTable
	formerVoters []FormerVoter
	viewEnds     []viewEnd
	keys         keyTable
}

// Apply delivers the next entry.
func (m *Metadata) Apply(e *Entry) (Delivered, Outcome) {
	outcome := m.applyEffect(e)
	delivered := Locate(m.Position, e, outcome.Result != Accepted)
	m.Position = delivered.After
	m.keys.evictExpired(m.UnixMicros)
	m.VotersFinal = e.Kind != NewView || len(m.View.OldVoters) == 0
	if e.Kind == Checkpoint && !delivered.Duplicate {
		m.CheckpointBytes = m.Bytes
	}
	return delivered, outcome
}

func (m *Metadata) applyEffect(e *Entry) Outcome {
	accepted := Outcome{Index: m.Index + 1, Timestamp: e.Timestamp}
	if e.Kind == NewView {
		m.enterView(e.View())
		return accepted
	}
	result := m.sessions.accept(e, m.Entries+1)
	switch {
	case result != Accepted:
		return Outcome{Result: result}
	case e.Key != nil:
		return m.keys.use(e.Key, accepted, max(m.UnixMicros, e.UnixMicros))
	case e.Kind == VersionGate:
		_ = codec.Decode(e.Body, (*AppVersion)(&m.View.AppVersion)) // it passed Validate
	case e.Kind == Removal:
		var voter membership.Voter
		_ = codec.Decode(e.Body, &voter) // it passed Validate
		remains := func(other membership.Voter) bool { return other != voter && !m.IsRemoved(other) }
		if !slices.ContainsFunc(m.View.Voters, remains) {
			return Outcome{Result: LastVoter}
		}
		m.addFormerVoter(FormerVoter{Voter: voter, Removed: true})
	}
	return accepted
}

func (m *Metadata) enterView(view membership.View) {
	if view.Group != m.View.Group {
		m.formerVoters = nil
	}
	for _, voter := range view.OldVoters {
		if !view.Voters.Has(voter) {
			m.addFormerVoter(FormerVoter{Voter: voter})
		}
	}
	m.viewEnds = slices.DeleteFunc(m.viewEnds, func(end viewEnd) bool { return m.View.Members.Has(end.voter) })
	for _, member := range m.View.Members {
		m.viewEnds = append(m.viewEnds, viewEnd{member, m.View.Epoch, m.Entries})
	}
	m.viewEnds = slices.DeleteFunc(m.viewEnds, func(end viewEnd) bool { return !view.Voters.Has(end.voter) })
	m.View = view
}

// Contradicts reports whether this history rules out a voter's claim to have
// delivered the given entry count, ending in a view of which it was a member. Unlike a
// comparison of running hashes, it works after compaction.
func (m *Metadata) Contradicts(voter membership.Voter, epoch membership.Epoch, entries uint64) bool {
	if !m.View.Epoch.After(epoch) {
		return false
	}
	return slices.ContainsFunc(m.viewEnds, func(end viewEnd) bool {
		return end.voter == voter && (epoch.After(end.epoch) || epoch == end.epoch && entries > end.entries)
	})
}

func (m *Metadata) addFormerVoter(former FormerVoter) {
	if _, found := m.FindFormerVoter(former.Voter); !found {
		m.formerVoters = append(m.formerVoters[max(0, len(m.formerVoters)+1-maxFormerVoters):], former)
	}
}

// FindFormerVoter reports whether a store has been removed or replaced.
func (m *Metadata) FindFormerVoter(voter membership.Voter) (FormerVoter, bool) {
	for _, former := range m.formerVoters {
		if former.Voter == voter {
			return former, true
		}
	}
	return FormerVoter{}, false
}

// IsRemoved reports whether a store's removal has been ordered.
func (m *Metadata) IsRemoved(voter membership.Voter) bool {
	former, _ := m.FindFormerVoter(voter)
	return former.Removed
}

// LookUpSession returns how many entries of a session have been delivered. If
// the session has expired that is unknown, and no more of its entries will be.
func (m *Metadata) LookUpSession(session Session) (lastSequence uint64, expired bool) {
	return m.sessions.lookUp(session.Sender, session)
}

// KeyStats describes the idempotency keys.
func (m *Metadata) KeyStats() KeyStats { return m.keys.stats() }

// Freeze returns a copy that later entries do not change. It is only for encoding.
func (m *Metadata) Freeze() *Metadata {
	frozen := *m
	frozen.sessions.records = slices.Clone(m.sessions.records)
	frozen.formerVoters = slices.Clone(m.formerVoters)
	frozen.viewEnds = slices.Clone(m.viewEnds)
	frozen.keys = m.keys.freeze()
	return &frozen
}

// Code implements [codec.Value].
func (m *Metadata) Code(c *codec.Coder) {
	m.Position.Code(c)
	m.View.Code(c)
	c.Bool(&m.VotersFinal)
	codec.Uint(c, &m.CheckpointBytes)
	m.sessions.code(c)
	codec.Values(c, &m.formerVoters, maxFormerVoters)
	m.keys.code(c)
	c.Extension(func() {
		m.sessions.codeExtension(c)
		m.keys.codeExtension(c)
		codec.Slice(c, &m.viewEnds, 2*membership.MaxVoters, func(c *codec.Coder, end *viewEnd) {
			end.voter.Code(c)
			end.epoch.Code(c)
			codec.Uint(c, &end.entries)
		})
	})
}
