package history

import (
	"cmp"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// MaxSessions bounds the session table. The least recently used is evicted.
const MaxSessions = 4096

// Session is a run of consecutively numbered entries from one sender.
type Session struct {
	// Sender is 0 in stored format 1, where every sender stamped its own entries.
	Sender clock.ProcessID
	ID     uint64 // random
	// Start is how many entries the sender had delivered when the session began.
	Start uint64
}

// sessionRecord is a sender's current session.
type sessionRecord struct {
	sender       clock.ProcessID
	id           uint64
	lastSequence uint64
	// openedAt and usedAt are the positions, in entries, of the session's first
	// and last delivered entry. They are 0 for a session of stored format 1.
	openedAt, usedAt uint64
}

// sessionTable makes delivery exactly-once and FIFO for each sender, however
// often and through whichever members an entry is resent.
//
// A sender has one session at a time. A new one is accepted only if it began
// after the one that it replaces was opened, and after every evicted one was.
// A replaced or evicted session therefore stays expired for ever, and a late
// copy of its first entry cannot reopen it.
type sessionTable struct {
	records []sessionRecord // sorted by sender
	// evictedOpenedAt is the highest openedAt of any evicted session.
	evictedOpenedAt uint64
	// hasFormat2 is set once an entry with a Session.Sender has been delivered.
	hasFormat2 bool
}

func (t *sessionTable) find(sender clock.ProcessID) (index int, found bool) {
	return slices.BinarySearchFunc(t.records, sender, func(record sessionRecord, sender clock.ProcessID) int {
		return cmp.Compare(record.sender, sender)
	})
}

// lookUp returns the last delivered sequence number of a session, or 0 if none
// has been delivered. If the session has expired, that number is unknown.
func (t *sessionTable) lookUp(sender clock.ProcessID, session Session) (lastSequence uint64, expired bool) {
	minStart := t.evictedOpenedAt
	if i, found := t.find(sender); found {
		if t.records[i].id == session.ID {
			return t.records[i].lastSequence, false
		}
		minStart = max(minStart, t.records[i].openedAt)
	}
	return 0, session.Start < minStart
}

// accept records e, delivered as entry number entries, if it is the next of its session.
func (t *sessionTable) accept(e *Entry, entries uint64) Result {
	if e.Session.Sender == 0 {
		entries = 0
	} else if !t.hasFormat2 {
		// Format 1 sessions ended with the upgrade. Nodes that started from
		// different snapshots hold different ones, so none may be kept.
		t.records = nil
		t.hasFormat2 = true
	}
	lastSequence, expired := t.lookUp(e.Sender(), e.Session)
	if expired {
		return SessionExpired
	}
	if e.Sequence != lastSequence+1 {
		return OutOfSequence
	}
	i, found := t.find(e.Sender())
	if !found {
		t.records = slices.Insert(t.records, i, sessionRecord{})
	}
	if lastSequence == 0 {
		t.records[i] = sessionRecord{sender: e.Sender(), id: e.Session.ID, openedAt: entries}
	}
	t.records[i].lastSequence = e.Sequence
	t.records[i].usedAt = entries
	if len(t.records) > MaxSessions {
		t.evictLeastRecent()
	}
	return Accepted
}

func (t *sessionTable) evictLeastRecent() {
	oldest := slices.MinFunc(t.records, func(a, b sessionRecord) int { return cmp.Compare(a.usedAt, b.usedAt) })
	t.evictedOpenedAt = max(t.evictedOpenedAt, oldest.openedAt)
	i, _ := t.find(oldest.sender)
	t.records = slices.Delete(t.records, i, i+1)
}

// code codes the fields that stored format 1 has.
func (t *sessionTable) code(c *codec.Coder) {
	codec.Slice(c, &t.records, MaxSessions, func(c *codec.Coder, record *sessionRecord) {
		codec.Uint(c, &record.sender)
		codec.Uint(c, &record.id)
		codec.Uint(c, &record.lastSequence)
	})
	if c.Decoding() {
		c.Require(!c.Format1 || len(t.records) <= 4*membership.MaxVoters, "too many sessions")
		slices.SortFunc(t.records, func(a, b sessionRecord) int { return cmp.Compare(a.sender, b.sender) })
	}
}

func (t *sessionTable) codeExtension(c *codec.Coder) {
	c.Bool(&t.hasFormat2)
	codec.Uint(c, &t.evictedOpenedAt)
	for i := range t.records {
		codec.Uint(c, &t.records[i].openedAt)
		codec.Uint(c, &t.records[i].usedAt)
	}
}
