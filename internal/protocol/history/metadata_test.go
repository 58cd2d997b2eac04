package history

import (
	"strconv"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// newNextEntry returns the entry that node 1 would send now.
func newNextEntry(m *Metadata, key *Key) *Entry {
	session := Session{Sender: 1, ID: 7}
	lastSequence, _ := m.LookUpSession(session)
	return newEntry(m, session, lastSequence+1, key)
}

func newEntry(m *Metadata, session Session, sequence uint64, key *Key) *Entry {
	return &Entry{Timestamp: clock.Timestamp{Time: m.Timestamp.Time + 1, Process: 1}, Session: session, Sequence: sequence, MessageCount: 1, Key: key}
}

func encodeAndDecode(t *testing.T, m *Metadata) *Metadata {
	t.Helper()
	decoded := new(Metadata)
	if err := codec.Decode(codec.Encode(m), decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestMetadata_KeepsKeysWithoutTimeForExactlyTheWindow(t *testing.T) {
	m := new(Metadata)
	m.Apply(newNextEntry(m, nil))
	for i := range KeyWindow {
		m.Apply(newNextEntry(m, NewKey(strconv.Itoa(i), 0, nil)))
	}
	frozen := m.Freeze()
	m.Apply(newNextEntry(m, NewKey("one more", 0, nil)))
	for i, c := range []struct {
		metadata *Metadata
		key      Key
		expected Result
		index    uint64
	}{
		{encodeAndDecode(t, frozen), *NewKey("0", 1, nil), KeyRepeated, 2},
		{m, *NewKey("1", 0, nil), KeyRepeated, 3},
		{m, *NewKey("1", 0, []byte("other")), KeyConflict, 3},
		{m, *NewKey("0", 1, nil), KeyExpired, 0},
		{m, *NewKey("0", 2, nil), Accepted, KeyWindow + 3},
	} {
		delivered, outcome := c.metadata.Apply(newNextEntry(c.metadata, &c.key))
		if outcome.Result != c.expected || outcome.Index != c.index || delivered.Duplicate != (c.expected != Accepted) {
			t.Errorf("case %d: got %+v, duplicate %t", i, outcome, delivered.Duplicate)
		}
	}
}

func TestMetadata_AcceptsEachEntryOfASessionOnceAndInOrder(t *testing.T) {
	first := Session{Sender: 2, ID: 10}
	concurrent := Session{Sender: 2, ID: 11} // it began before first was opened
	later := Session{Sender: 2, ID: 12, Start: 5}
	m := new(Metadata)
	for i, step := range []struct {
		session  Session
		sequence uint64
		expected Result
	}{
		{first, 2, OutOfSequence},
		{first, 1, Accepted},
		{first, 1, OutOfSequence},
		{concurrent, 1, SessionExpired},
		{first, 2, Accepted},
		{later, 1, Accepted},
		{first, 3, SessionExpired},
		{first, 1, SessionExpired},
		{later, 2, Accepted},
	} {
		m = encodeAndDecode(t, m)
		if _, outcome := m.Apply(newEntry(m, step.session, step.sequence, nil)); outcome.Result != step.expected {
			t.Errorf("step %d: got result %d, expected %d", i, outcome.Result, step.expected)
		}
	}
}

func TestMetadata_EvictedSessionCannotReopen(t *testing.T) {
	m := new(Metadata)
	for sender := range clock.ProcessID(MaxSessions + 1) {
		m.Apply(newEntry(m, Session{Sender: sender + 1, ID: 1, Start: m.Entries}, 1, nil))
	}
	m = encodeAndDecode(t, m)
	if _, outcome := m.Apply(newEntry(m, Session{Sender: 1, ID: 1}, 1, nil)); outcome.Result != SessionExpired {
		t.Errorf("a resend in the evicted session has result %d", outcome.Result)
	}
	if _, outcome := m.Apply(newEntry(m, Session{Sender: 1, ID: 2, Start: m.Entries}, 1, nil)); outcome.Result != Accepted {
		t.Errorf("a new session of that sender has result %d", outcome.Result)
	}
	if count := len(m.sessions.records); count != MaxSessions {
		t.Errorf("the table has %d sessions", count)
	}
}

func TestMetadata_TwoVotersCannotRemoveEachOther(t *testing.T) {
	m, voters := new(Metadata), membership.VoterSet{{Process: 1}, {Process: 2}}
	m.Apply(NewViewEntry(membership.View{Members: voters, Voters: voters}, clock.Timestamp{Time: 1, Process: 1}))
	for i, expected := range []Result{Accepted, LastVoter} {
		entry := newNextEntry(m, nil)
		entry.Kind = Removal
		entry.MessageCount = 0
		entry.Body = codec.Encode(&voters[i])
		if _, outcome := m.Apply(entry); outcome.Result != expected || m.IsRemoved(voters[i]) != (expected == Accepted) {
			t.Errorf("removing %d: %+v", i+1, outcome)
		}
	}
}

func TestMetadata_ContradictsLongerHistoryOfAnEndedView(t *testing.T) {
	m, voters := new(Metadata), membership.VoterSet{{Process: 1}, {Process: 2}, {Process: 3}}
	epoch := func(counter uint64) membership.Epoch { return membership.Epoch{Counter: counter} }
	m.Apply(NewViewEntry(membership.View{Epoch: epoch(1), Members: voters, Voters: voters}, clock.Timestamp{Time: 1}))
	m.Apply(newNextEntry(m, nil))
	m.Apply(NewViewEntry(membership.View{Epoch: epoch(3), Members: voters[1:], Voters: voters}, clock.Timestamp{Time: 9}))
	m = encodeAndDecode(t, m)
	for _, c := range []struct {
		counter, entries uint64
		expected         bool
	}{{1, 1, false}, {1, 2, false}, {1, 3, true}, {2, 2, true}, {4, 9, false}} {
		if m.Contradicts(voters[0], epoch(c.counter), c.entries) != c.expected {
			t.Errorf("%+v", c)
		}
	}
}
