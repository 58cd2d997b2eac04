package engine

import (
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/testutil"
)

type numberedCompletion int

func (numberedCompletion) Complete(history.Outcome) {}

// newTestBroadcaster has sent three proposals, starting at position 0.
func newTestBroadcaster() (b *broadcaster, sent []history.Entry) {
	b = &broadcaster{windowBytes: testWindowBytes, sessionID: 40}
	for i := range 3 {
		b.add(Proposal{Completion: numberedCompletion(i + 1)})
		sent = append(sent, b.takeUnsent(1, 0))
	}
	return b, sent
}

func TestBroadcaster_ResendsFromFirstUndelivered(t *testing.T) {
	for name, test := range map[string]struct {
		result             history.Result
		expectedCompletion Completion
		expectedSession    history.Session
		expectedSequence   uint64
	}{
		"delivered":       {history.Accepted, numberedCompletion(1), history.Session{Sender: 1, ID: 40}, 2},
		"out of sequence": {history.OutOfSequence, nil, history.Session{Sender: 1, ID: 40}, 1},
		"session expired": {history.SessionExpired, nil, history.Session{Sender: 1, ID: 41, Start: 9}, 1},
	} {
		b, sent := newTestBroadcaster()
		testutil.AssertEqual(t, name+": completion", b.recordDelivery(&sent[0], test.result), test.expectedCompletion)
		b.markAllUnsent()
		resent := b.takeUnsent(1, 9)
		testutil.AssertEqual(t, name+": session", resent.Session, test.expectedSession)
		testutil.AssertEqual(t, name+": sequence", resent.Sequence, test.expectedSequence)
	}
}

func TestBroadcaster_CompletesEntriesInSnapshot(t *testing.T) {
	b, sent := newTestBroadcaster()
	results := map[Completion]history.Result{}
	record := func(completion Completion, result history.Result) { results[completion] = result }
	var metadata history.Metadata
	metadata.Apply(&sent[0])
	b.recordSnapshot(1, &metadata, record)
	testutil.AssertEqual(t, "results", results, map[int]history.Result{1: history.InSnapshot})

	metadata.Apply(&history.Entry{Session: history.Session{Sender: 1, ID: 99, Start: 1}, Sequence: 1})
	b.recordSnapshot(1, &metadata, record)
	testutil.AssertEqual(t, "results once expired", results, map[int]history.Result{1: history.InSnapshot, 2: history.Unknown, 3: history.Unknown})
}

func TestSendWindow_ReopensOnApplyNotOnDelivery(t *testing.T) {
	for name, test := range map[string]struct{ updateCount, size uint64 }{"bytes": {2, testWindowBytes / 2}, "entries": {maxInFlight, 1}} {
		var window sendWindow
		for i := range test.updateCount {
			testutil.AssertEqual(t, name+": capacity below the limit", window.hasCapacity(0, testWindowBytes), true)
			window.recordIssued(test.size)
			window.recordDelivered(i+1, test.size)
		}
		testutil.AssertEqual(t, name+": capacity at the limit", window.hasCapacity(0, testWindowBytes), false)
		testutil.AssertEqual(t, name+": capacity once applied", window.hasCapacity(1, testWindowBytes), true)
	}
}
