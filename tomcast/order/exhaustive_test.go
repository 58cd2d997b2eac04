package order_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast/order"
)

// node is one process in a search. Nodes are shared between states, so a step
// copies the one it changes.
type node struct {
	core      *core
	toIssue   int
	sent      []message
	delivered []clock.Timestamp
}

// state is a whole group. Bit i of received[to][from] says that from's message i
// has reached to.
type state struct {
	nodes    [3]*node
	received [3][3]uint16
}

// search walks every interleaving of issues and arrivals.
type search struct {
	t       *testing.T
	size    int
	total   int
	reorder bool
	visited map[string]struct{}
	key     []byte

	finished, diverged, deadlocked int
}

func explore(t *testing.T, rule order.Rule, reorder bool, updates ...int) *search {
	s := &search{t: t, size: len(updates), reorder: reorder, visited: map[string]struct{}{}}
	var start state
	for i, n := range updates {
		start.nodes[i] = &node{core: newCore(t, s.size, order.Config{Self: clock.ProcessID(i + 1), Rule: rule}), toIssue: n}
		s.total += n
	}
	s.visit(start)
	t.Logf("%d states: %d finished, %d diverged, %d deadlocked", len(s.visited), s.finished, s.diverged, s.deadlocked)
	return s
}

func (s *search) visit(current state) {
	if !s.isNew(current) {
		return
	}
	nodes := current.nodes[:s.size]
	longest := slices.MaxFunc(nodes, func(a, b *node) int { return len(a.delivered) - len(b.delivered) }).delivered
	for _, n := range nodes {
		if !slices.Equal(n.delivered, longest[:len(n.delivered)]) {
			s.diverged++
			return
		}
	}

	isTerminal := true
	for to, n := range nodes {
		if n.toIssue > 0 {
			isTerminal = false
			s.step(current, to, func(n *node) {
				n.core.Issue("")
				n.toIssue--
			})
		}
		for from, sender := range nodes {
			for i, m := range sender.sent {
				if from == to || current.received[to][from]&(1<<i) != 0 {
					continue
				}
				isTerminal = false
				next := current
				next.received[to][from] |= 1 << i
				s.step(next, to, func(n *node) {
					if err := n.core.Receive(m); err != nil {
						s.t.Fatal(err)
					}
				})
				if !s.reorder {
					break
				}
			}
		}
	}
	switch {
	case !isTerminal:
	case slices.ContainsFunc(nodes, func(n *node) bool { return len(n.delivered) != s.total }):
		s.deadlocked++
	default:
		s.finished++
	}
}

func (s *search) step(current state, i int, action func(*node)) {
	n := *current.nodes[i]
	n.core = n.core.Clone(nil)
	n.sent = slices.Clip(n.sent)
	n.delivered = slices.Clip(n.delivered)
	action(&n)
	for {
		if m, ok := n.core.Send(); ok {
			n.sent = append(n.sent, m)
		} else if u, ok := n.core.Deliver(); ok {
			n.delivered = append(n.delivered, u.Timestamp)
		} else {
			break
		}
	}
	current.nodes[i] = &n
	s.visit(current)
}

func (s *search) isNew(current state) bool {
	b := s.key[:0]
	appendValues := func(values ...uint64) {
		for _, v := range values {
			b = binary.AppendUvarint(b, v)
		}
	}
	nodes := current.nodes[:s.size]
	// Clocks only stamp updates, so they stop mattering after the last issue.
	includeClocks := slices.ContainsFunc(nodes, func(n *node) bool { return n.toIssue > 0 })
	for from, n := range nodes {
		appendValues(uint64(n.toIssue), uint64(len(n.delivered)))
		b = n.core.AppendState(b)
		if includeClocks {
			appendValues(uint64(n.core.Now()))
		}
		for _, t := range n.delivered {
			appendValues(uint64(t.Process))
		}
		for to := range nodes {
			for i, m := range n.sent {
				if from == to || current.received[to][from]&(1<<i) != 0 {
					continue
				}
				appendValues(1)
				if includeClocks {
					appendValues(uint64(m.Sent))
				}
				if m.Update != nil {
					appendValues(2, m.Update.Number, uint64(m.Update.Timestamp.Time))
				}
				if m.Ack != nil {
					appendValues(3, m.Ack.Issued)
					appendValues(m.Ack.Counts...)
				}
			}
			appendValues(0)
		}
	}
	s.key = b
	if _, ok := s.visited[string(b)]; ok {
		return false
	}
	s.visited[string(b)] = struct{}{}
	return true
}

func TestSearch_EveryInterleavingAgreesAndTerminates(t *testing.T) {
	for name, rule := range soundRules {
		for _, c := range []struct {
			reorder bool
			updates []int
		}{{false, []int{2, 2}}, {true, []int{2, 2}}, {false, []int{1, 1, 1}}} {
			t.Run(fmt.Sprintf("%s/updates=%v/reorder=%v", name, c.updates, c.reorder), func(t *testing.T) {
				t.Parallel()
				if s := explore(t, rule, c.reorder, c.updates...); s.diverged > 0 || s.deadlocked > 0 || s.finished == 0 {
					t.Error("the rule is not sound")
				}
			})
		}
	}
}

func TestSearch_FindsBareIDDeadlock(t *testing.T) {
	rule := order.Held()
	rule.Decide = func(s order.Situation) order.Condition {
		switch {
		case s.OwnPending.IsZero():
			return order.NonePending
		case s.Self > s.Update.Process:
			return order.OwnAreLater
		}
		return order.Withheld
	}
	if s := explore(t, rule, false, 1, 1); s.deadlocked > 0 || s.diverged > 0 {
		t.Error("bare IDs must complete the lecture's own example")
	}
	if s := explore(t, rule, false, 2, 2); s.deadlocked == 0 || s.diverged > 0 {
		t.Error("expected a deadlock and no divergence")
	}
}

func TestSearch_FindsImmediateAckNeedsFIFOLinks(t *testing.T) {
	rule := order.Held()
	rule.Decide = func(order.Situation) order.Condition { return order.Unconditional }
	for _, reorder := range []bool{false, true} {
		if s := explore(t, rule, reorder, 1, 1); (s.diverged > 0) != reorder || s.deadlocked > 0 {
			t.Errorf("with reorder=%v, expected divergence=%[1]v and no deadlock", reorder)
		}
	}
}
