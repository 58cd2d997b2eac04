package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
)

// maxInFlight bounds a send window in entries, as Config.WindowBytes does in bytes.
const maxInFlight = 1024

// Proposal is an entry that this node wants delivered.
type Proposal struct {
	Kind         history.Kind
	MessageCount uint32
	Key          *history.Key
	Body         []byte     // the engine keeps it
	Completion   Completion // may be nil
}

// broadcaster keeps this node's proposals until they are delivered, and numbers
// them within a session. Whenever a path to the order is lost, with a view or an
// upstream, all of them are sent again from the first. The session table then
// accepts exactly one copy of each, in order.
type broadcaster struct {
	windowBytes uint64

	// sessionID is the random ID of the session. It has begun if sessionStart is set.
	sessionID    uint64
	sessionStart *uint64
	// deliveredCount is the sequence number of the session's last delivered entry.
	deliveredCount uint64

	pending      []pendingEntry
	pendingBytes uint64
	sentCount    int // how many of pending have been sent on the current path
	kindCounts   [history.Timer + 1]int
}

type pendingEntry struct {
	entry      history.Entry // without a timestamp, session or sequence number
	completion Completion
}

func (b *broadcaster) add(proposal Proposal) {
	entry := history.Entry{
		Kind: proposal.Kind, MessageCount: proposal.MessageCount, Key: proposal.Key,
		BodyChecksum: history.Checksum(proposal.Body), Body: proposal.Body,
	}
	b.pending = append(b.pending, pendingEntry{entry, proposal.Completion})
	b.pendingBytes += entry.Size()
	b.kindCounts[entry.Kind]++
}

func (b *broadcaster) hasPending(kind history.Kind) bool { return b.kindCounts[kind] > 0 }

func (b *broadcaster) hasCapacity() bool {
	return b.pendingBytes < b.windowBytes && len(b.pending) < maxInFlight
}

func (b *broadcaster) hasUnsent() bool { return b.sentCount < len(b.pending) }

// markAllUnsent records that the current path to the order is lost.
func (b *broadcaster) markAllUnsent() { b.sentCount = 0 }

// takeUnsent returns the next entry to send. deliveredEntries is the length of
// the history, at which a new session starts.
func (b *broadcaster) takeUnsent(self clock.ProcessID, deliveredEntries uint64) history.Entry {
	if b.sessionStart == nil {
		b.sessionStart = new(deliveredEntries)
	}
	entry := b.pending[b.sentCount].entry
	b.sentCount++
	entry.Session = history.Session{Sender: self, ID: b.sessionID, Start: *b.sessionStart}
	entry.Sequence = b.deliveredCount + uint64(b.sentCount)
	return entry
}

// recordDelivery handles a delivered entry that has this node's ID. It returns
// the completion of the proposal that the entry concludes, if any.
func (b *broadcaster) recordDelivery(entry *history.Entry, result history.Result) Completion {
	if entry.Session.ID != b.sessionID || len(b.pending) == 0 || result == history.OutOfSequence {
		return nil
	}
	if result == history.SessionExpired {
		// This node has seen every delivery of the session, and no other can follow.
		b.startNewSession()
		return nil
	}
	return b.removeFirst()
}

// recordSnapshot handles a jump of the history to metadata, and calls complete for
// each proposal whose delivery this node will now never see.
func (b *broadcaster) recordSnapshot(self clock.ProcessID, metadata *history.Metadata, complete func(Completion, history.Result)) {
	if b.sessionStart == nil {
		return
	}
	lastSequence, expired := metadata.LookUpSession(history.Session{Sender: self, ID: b.sessionID, Start: *b.sessionStart})
	if expired {
		b.abandonAll(complete)
		return
	}
	for len(b.pending) > 0 && b.deliveredCount < lastSequence {
		complete(b.removeFirst(), history.InSnapshot)
	}
}

// abandonAll ends the session, and reports the outcome of every proposal as unknown.
func (b *broadcaster) abandonAll(complete func(Completion, history.Result)) {
	for len(b.pending) > 0 {
		complete(b.removeFirst(), history.Unknown)
	}
	b.startNewSession()
}

func (b *broadcaster) startNewSession() {
	b.sessionID++
	b.sessionStart = nil
	b.deliveredCount = 0
	b.markAllUnsent()
}

func (b *broadcaster) removeFirst() Completion {
	first := b.pending[0]
	b.pending[0] = pendingEntry{}
	b.pending = b.pending[1:]
	b.pendingBytes -= first.entry.Size()
	b.kindCounts[first.entry.Kind]--
	b.deliveredCount++
	b.sentCount = max(0, b.sentCount-1)
	return first.completion
}

// sendWindow counts the updates that a member has issued in one view, its own and
// forwarded ones, until every member has applied them.
type sendWindow struct {
	bytes            uint64
	undeliveredCount int
	unapplied        []unappliedUpdate
}

type unappliedUpdate struct{ entries, bytes uint64 }

func (w *sendWindow) recordIssued(size uint64) {
	w.bytes += size
	w.undeliveredCount++
}

// recordDelivered notes that an issued update is entry number entries of the history.
func (w *sendWindow) recordDelivered(entries, size uint64) {
	w.undeliveredCount--
	w.unapplied = append(w.unapplied, unappliedUpdate{entries, size})
}

// hasCapacity reports whether another update may be issued, given how many entries
// the slowest member has applied.
func (w *sendWindow) hasCapacity(appliedEntries, limitBytes uint64) bool {
	for len(w.unapplied) > 0 && w.unapplied[0].entries <= appliedEntries {
		w.bytes -= w.unapplied[0].bytes
		w.unapplied = w.unapplied[1:]
	}
	return w.bytes < limitBytes && w.undeliveredCount+len(w.unapplied) < maxInFlight
}

// forwardQueue holds the entries that one follower has forwarded, until they are issued.
type forwardQueue struct {
	entries []*history.Entry
	bytes   uint64
}

func (q *forwardQueue) push(entry *history.Entry) {
	q.entries = append(q.entries, entry)
	q.bytes += entry.Size()
}

func (q *forwardQueue) pop() *history.Entry {
	entry := q.entries[0]
	q.entries[0] = nil
	q.entries = q.entries[1:]
	q.bytes -= entry.Size()
	return entry
}
