package order_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast/order"
)

type (
	core    = order.Core[string]
	message = order.Message[string]
)

func newCore(t *testing.T, size int, config order.Config) *core {
	t.Helper()
	for id := range clock.ProcessID(size) {
		config.Members = append(config.Members, id+1)
	}
	c, err := order.New[string](config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// site drives one core step by step and logs its actions.
type site struct {
	*core
	t         *testing.T
	id        clock.ProcessID
	sent      []message
	delivered []string
	log       []string
}

func newSites(t *testing.T, size int, config order.Config) []*site {
	sites := make([]*site, size)
	for i := range sites {
		s := &site{t: t, id: clock.ProcessID(i + 1)}
		config.Self = s.id
		config.Trace = func(u clock.Timestamp, condition order.Condition) { s.logf("ack of %v: %v", u, condition) }
		s.core = newCore(t, size, config)
		sites[i] = s
	}
	return sites
}

func (s *site) logf(format string, args ...any) { s.log = append(s.log, fmt.Sprintf(format, args...)) }

func (s *site) issue(name string) {
	s.logf("issue %s %v", name, s.Issue(name).Timestamp)
	s.drain()
}

func (s *site) receive(messages ...message) {
	s.t.Helper()
	for _, m := range messages {
		if err := s.Receive(m); err != nil {
			s.t.Fatal(err)
		}
		s.logf("receive %s %d.%d", describeMessage(m), s.Now(), s.id)
		s.drain()
	}
}

func (s *site) drain() {
	for {
		if m, ok := s.Send(); ok {
			s.sent = append(s.sent, m)
			s.logf("send %s %d.%d", describeMessage(m), m.Sent, s.id)
		} else if u, ok := s.Deliver(); ok {
			s.delivered = append(s.delivered, u.Body)
			s.logf("deliver %s", u.Body)
		} else {
			return
		}
	}
}

func describeMessage(m message) string {
	if m.Update != nil {
		return m.Update.Body
	}
	return fmt.Sprint("ack", m.Ack.Counts)
}

func (s *site) requireDelivered(expected ...string) {
	s.t.Helper()
	if !slices.Equal(s.delivered, expected) {
		s.t.Fatalf("P%d delivered %v, expected %v, after:\n%s", s.id, s.delivered, expected, strings.Join(s.log, "\n"))
	}
}

func (s *site) requireHeadStanding(expected string) {
	s.t.Helper()
	if actual := s.Standing(0).String(); actual != expected {
		s.t.Fatalf("P%d reports %q, expected %q", s.id, actual, expected)
	}
}

func TestReferenceRun_TwoSites(t *testing.T) {
	sites := newSites(t, 2, order.Config{Rule: order.Held()})
	p1 := sites[0]
	p2 := sites[1]
	p1.issue("m")
	p2.issue("n")
	p1.receive(p2.sent[0])
	p2.receive(p1.sent[0])
	p1.requireHeadStanding("1.1 waits: no ack from P2 yet")
	if actual, expected := p1.Standing(1).String(), "1.2 waits: P1 holds its ack until its own 1.1 is delivered"; actual != expected {
		t.Errorf("P1 reports %q, expected %q", actual, expected)
	}
	p1.receive(p2.sent[1])
	p2.receive(p1.sent[1])

	for i, expected := range [][]string{{
		"issue m 1.1",
		"ack of 1.1: condition 1",
		"send m 2.1",
		"receive n 3.1",
		"ack of 1.2: held",
		"receive ack[1 1] 5.1",
		"deliver m",
		"ack of 1.2: condition 3",
		"send ack[1 1] 6.1",
		"deliver n",
	}, {
		"issue n 1.2",
		"ack of 1.2: condition 1",
		"send n 2.2",
		"receive m 3.2",
		"ack of 1.1: condition 2",
		"send ack[1 1] 4.2",
		"deliver m",
		"receive ack[1 1] 7.2",
		"deliver n",
	}} {
		if actual := sites[i].log; !slices.Equal(actual, expected) {
			t.Errorf("P%d did\n%s\nexpected\n%s", i+1, strings.Join(actual, "\n"), strings.Join(expected, "\n"))
		}
	}
	if p1.Now() != 6 || p2.Now() != 7 {
		t.Errorf("delivery advanced a clock: they read %d and %d", p1.Now(), p2.Now())
	}
}

func TestReferenceRun_ThreeSites(t *testing.T) {
	sites := newSites(t, 3, order.Config{Rule: order.Held()})
	p1 := sites[0]
	p2 := sites[1]
	p3 := sites[2]
	p1.issue("m")
	p2.issue("n")
	p3.issue("o")
	p1.receive(p2.sent[0], p3.sent[0])
	p2.receive(p1.sent[0], p3.sent[0])
	p3.receive(p2.sent[0], p1.sent[0])

	// P1 now receives all but P2's ack of m.
	p1.receive(p3.sent[1:]...)
	p1.requireDelivered()
	for i, expected := range []string{"1.1 [1 3]", "1.2 [2 3]", "1.3 [3]"} {
		if s := p1.Standing(i); fmt.Sprint(s.Timestamp, s.Acked) != expected {
			t.Errorf("index %d of the queue is %v acked by %v, expected %s", i, s.Timestamp, s.Acked, expected)
		}
	}
	if actual := []int{p1.Unacknowledged(1), p1.Unacknowledged(2), p1.Unacknowledged(3)}; !slices.Equal(actual, []int{2, 2, 0}) {
		t.Errorf("unacknowledged by each member: %v", actual)
	}

	p1.receive(p2.sent[1:]...)
	p2.receive(slices.Concat(p1.sent[1:], p3.sent[1:])...)
	p1.receive(p2.sent[2:]...)
	p2.receive(p1.sent[2:]...)
	p3.receive(slices.Concat(p1.sent[1:], p2.sent[1:])...)
	for _, s := range sites {
		s.requireDelivered("m", "n", "o")
	}
}
