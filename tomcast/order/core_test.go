package order_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast/order"
)

var soundRules = map[string]order.Rule{"held": order.Held(), "post-dated": order.PostDated()}

func newTimestamp(t clock.Time, p clock.ProcessID) clock.Timestamp {
	return clock.Timestamp{Time: t, Process: p}
}

func TestThreeConditions_ComparesWholeTimestamps(t *testing.T) {
	for _, c := range []struct {
		own      clock.Timestamp
		withheld bool
		expected order.Condition
	}{
		{clock.Timestamp{}, false, order.NonePending},
		{newTimestamp(5, 3), false, order.OwnAreLater},
		{newTimestamp(6, 1), false, order.OwnAreLater}, // the smaller ID does not win
		{newTimestamp(5, 1), false, order.Withheld},
		{newTimestamp(4, 3), false, order.Withheld}, // nor does the larger one lose
		{newTimestamp(4, 3), true, order.Withheld},
		{clock.Timestamp{}, true, order.EarlierDelivered},
		{newTimestamp(6, 1), true, order.EarlierDelivered},
	} {
		s := order.Situation{Self: max(c.own.Process, 1), Update: newTimestamp(5, 2), OwnPending: c.own, WasWithheld: c.withheld}
		if actual := order.ThreeConditions(s); actual != c.expected {
			t.Errorf("%+v: %v, expected %v", s, actual, c.expected)
		}
	}
}

func TestCore_DeliversInGroupOfOne(t *testing.T) {
	for _, rule := range soundRules {
		p := newSites(t, 1, order.Config{Rule: rule, Start: 40})[0]
		if u := p.Issue("a"); u.Timestamp != newTimestamp(41, 1) || u.Number != 1 {
			t.Errorf("first update after Start 40 is %+v", u)
		}
		p.issue("b")
		p.requireDelivered("a", "b")
	}
}

func TestAck_MayArriveBeforeItsUpdate(t *testing.T) {
	for _, rule := range soundRules {
		p := newSites(t, 3, order.Config{Rule: rule})
		p[0].issue("m")
		p[1].receive(p[0].sent[0])
		p[2].receive(p[1].sent[0])
		p[2].requireDelivered()
		p[2].receive(p[0].sent[0])
		p[2].requireDelivered("m")
	}
}

func TestPostDatedAck_WaitsForNamedUpdates(t *testing.T) {
	p := newSites(t, 2, order.Config{Rule: order.PostDated()})
	p[0].issue("m")
	p[1].issue("n")
	p[0].receive(p[1].sent[0])
	if condition := p[0].Standing(1).Own; condition != order.PostDatedAck {
		t.Fatalf("P1 acked n by %v", condition)
	}
	p[1].receive(p[0].sent[1]) // overtakes m
	p[1].requireHeadStanding("1.2 waits: P1's ack names an update that has not arrived")
	p[1].receive(p[0].sent[0])
	p[1].requireDelivered("m", "n")
}

// A sender that keeps running ahead must not keep the head waiting.
func TestPostDatedAck_IsNotReplacedByNewerOne(t *testing.T) {
	p := newSites(t, 2, order.Config{Rule: order.PostDated()})
	p[0].issue("a")
	p[1].issue("n")
	p[0].receive(p[1].sent[0])
	p[0].issue("b")
	p[0].issue("c")
	a := p[0].sent[0]
	ackOfN := p[0].sent[1]
	c := p[0].sent[3]
	p[1].receive(ackOfN, c, a)
	p[1].requireDelivered("a", "n")
}

func TestSend_PiggybacksAckOnLastUpdate(t *testing.T) {
	p := newSites(t, 2, order.Config{Rule: order.PostDated()})[0]
	p.Issue("a")
	p.issue("b")
	if len(p.sent) != 2 || p.sent[0].Ack != nil || p.sent[1].Ack.Issued != 2 || !slices.Equal(p.sent[1].Ack.Counts, []uint64{2, 0}) {
		t.Fatalf("sent %+v", p.sent)
	}
}

func TestDurable_AcksOnlyStoredUpdates(t *testing.T) {
	for _, rule := range soundRules {
		p := newSites(t, 2, order.Config{Rule: rule, Durable: true})
		p[0].issue("a")
		p[0].issue("b")
		p[1].receive(p[0].sent...)
		if len(p[0].sent) != 2 || p[0].sent[0].Ack != nil || p[0].sent[1].Ack != nil || len(p[1].sent) != 0 {
			t.Fatalf("acked before the sync: %+v and %+v", p[0].sent, p[1].sent)
		}

		p[1].Stored(1, 2)
		p[1].Stored(1, 1) // a stale report is ignored
		p[1].Stored(9, 1) // so is one for an unknown member
		p[1].drain()
		p[0].receive(p[1].sent...)
		p[0].requireHeadStanding("1.1 waits: no ack from P1 yet") // an update never implies its issuer's ack

		p[0].Stored(1, 1)
		p[0].drain()
		p[0].requireDelivered("a")
		p[0].Stored(1, 2)
		p[0].drain()
		p[1].receive(p[0].sent[2:]...)
		p[0].requireDelivered("a", "b")
		p[1].requireDelivered("a", "b")
	}
}

func TestReceive_RejectsBadMessageWithoutChange(t *testing.T) {
	newUpdate := func(t clock.Timestamp, number uint64) *order.Update[string] {
		return &order.Update[string]{Timestamp: t, Number: number}
	}
	p := newSites(t, 2, order.Config{Rule: order.PostDated()})
	for _, name := range []string{"delivered", "missing", "queued"} {
		p[1].issue(name)
	}
	p[0].receive(p[1].sent[0], p[1].sent[2])
	p[0].requireDelivered("delivered")
	before := p[0].AppendState(nil)
	now := p[0].Now()

	for name, m := range map[string]message{
		"from an unknown member":          {From: 3, Sent: 99},
		"from ID zero":                    {Sent: 99},
		"from self":                       {From: 1, Sent: 99},
		"another's update":                {From: 2, Sent: 99, Update: newUpdate(newTimestamp(3, 1), 2)},
		"sent before its issue":           {From: 2, Sent: 2, Update: newUpdate(newTimestamp(3, 2), 2)},
		"number zero":                     {From: 2, Sent: 99, Update: newUpdate(newTimestamp(3, 2), 0)},
		"duplicate of a delivered update": p[1].sent[0],
		"duplicate of a queued update":    p[1].sent[2],
		"too far ahead":                   {From: 2, Sent: 99, Update: newUpdate(newTimestamp(9, 2), order.MaxAhead+2)},
		"short ack":                       {From: 2, Sent: 99, Ack: &order.Ack{Counts: []uint64{1}}},
		"good update, wrong ack":          {From: 2, Sent: 99, Update: newUpdate(newTimestamp(3, 2), 2), Ack: &order.Ack{Counts: make([]uint64, 3)}},
	} {
		if err := p[0].Receive(m); !errors.Is(err, order.ErrBadMessage) {
			t.Errorf("%s: error is %v, expected ErrBadMessage", name, err)
		}
		if !bytes.Equal(p[0].AppendState(nil), before) || p[0].Now() != now {
			t.Fatalf("%s: the core changed", name)
		}
	}
	p[0].receive(p[1].sent[1])
	p[0].requireDelivered("delivered", "missing", "queued")
}

func TestNew_RejectsInvalidConfig(t *testing.T) {
	for name, config := range map[string]order.Config{
		"no members":   {Self: 1, Rule: order.Held()},
		"self missing": {Self: 3, Members: []clock.ProcessID{1, 2}, Rule: order.Held()},
		"ID zero":      {Self: 1, Members: []clock.ProcessID{1, 0}, Rule: order.Held()},
		"no rule":      {Self: 1, Members: []clock.ProcessID{1}},
	} {
		if _, err := order.New[string](config); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestClone_IsIndependent(t *testing.T) {
	p := newSites(t, 2, order.Config{Rule: order.Held()})
	p[0].issue("m")
	p[1].issue("n")
	state := p[1].AppendState(nil)
	lines := len(p[1].log)

	clone := &site{core: p[1].Clone(nil), t: t, id: 2}
	clone.receive(p[0].sent[0])
	clone.requireDelivered("m")
	if !bytes.Equal(p[1].AppendState(nil), state) || len(p[1].log) != lines {
		t.Error("a change to the clone affected the original")
	}
	if bytes.Equal(clone.AppendState(nil), state) {
		t.Error("different cores have equal states")
	}
}
