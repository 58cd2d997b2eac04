// Package order is totally ordered multicast among a fixed set of processes,
// with no I/O, goroutines or time.
//
// Each process stamps its updates from a Lamport clock and keeps all the
// updates it holds in a queue sorted by timestamp. It delivers the head of the
// queue once every member has acknowledged it. [ThreeConditions] says when a
// process may acknowledge.
//
// Why all processes agree: an ack of u from P counts only once every update
// that P stamped before u is in the queue or delivered, and P's clock has
// passed u, so P can stamp no more. With acks from everyone, nothing earlier
// than u can still arrive.
//
// A driver calls [Core.Issue] and [Core.Receive] as things happen, and then
// [Core.Send] and [Core.Deliver] until neither has anything left.
package order

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
)

// MaxAhead bounds how far one sender may run ahead of delivery, in updates,
// and how many of its post-dated acks may wait. Receive rejects more.
const MaxAhead = 1 << 14

// ErrBadMessage marks a message that no correct member could have sent.
var ErrBadMessage = errors.New("bad message")

// Update is one item to be ordered.
type Update[T any] struct {
	Timestamp clock.Timestamp
	// Number counts the issuer's updates, from 1.
	Number uint64
	Body   T
}

// Ack acknowledges updates cumulatively, so a later ack repeats an earlier one.
type Ack struct {
	// Counts holds, for each member in ID order, how many of its updates are
	// acknowledged.
	Counts []uint64
	// Issued post-dates the ack: it counts only where this many of its
	// sender's updates have been received.
	Issued uint64
}

// Message goes to every other member. It carries an update, an ack or both,
// and must not be changed once sent.
type Message[T any] struct {
	From   clock.ProcessID
	Sent   clock.Time
	Update *Update[T]
	Ack    *Ack
}

// Config sets up a [Core].
type Config struct {
	Self    clock.ProcessID
	Members []clock.ProcessID // includes Self
	Rule    Rule
	// Start is the clock's first reading.
	Start clock.Time
	// Durable keeps an update from being acknowledged before [Core.Stored].
	Durable bool
	// Trace, if set, is called for each ack when it is first withheld and when it
	// is given.
	Trace func(update clock.Timestamp, condition Condition)
}

// Core is one process. It is not safe for concurrent use.
type Core[T any] struct {
	config  Config
	self    int // index of this process in members
	clock   clock.Clock
	members []member
	queue   holdBack[T]
	unsent  []*Update[T]
}

// New returns a process with an empty queue.
func New[T any](config Config) (*Core[T], error) {
	config.Members = slices.Compact(slices.Sorted(slices.Values(config.Members)))
	self, ok := slices.BinarySearch(config.Members, config.Self)
	if !ok || config.Members[0] == 0 {
		return nil, fmt.Errorf("order: Members %v must include Self (%d) and not 0", config.Members, config.Self)
	}
	if config.Rule.Decide == nil || config.Rule.Before == nil {
		return nil, errors.New("order: Rule is incomplete: use Held() or PostDated()")
	}
	c := &Core[T]{config: config, self: self, clock: clock.At(config.Start), members: make([]member, len(config.Members))}
	for i := range c.members {
		c.members[i].acks.counts = make([]uint64, len(config.Members))
	}
	return c, nil
}

// Issue stamps a new update of this process and queues it for [Core.Send].
func (c *Core[T]) Issue(body T) Update[T] {
	u := &Update[T]{
		Timestamp: clock.Timestamp{Time: c.clock.Tick(), Process: c.config.Self},
		Number:    c.members[c.self].received + 1,
		Body:      body,
	}
	c.enqueue(c.self, u)
	c.unsent = append(c.unsent, u)
	return *u
}

// Receive processes another member's message. Messages may come in any order,
// but each only once. After an error the core is unchanged.
func (c *Core[T]) Receive(m Message[T]) error {
	from, err := c.validate(m)
	if err != nil {
		return err
	}
	c.clock.Receive(m.Sent)
	if m.Update != nil {
		c.enqueue(from, m.Update)
	}
	sender := &c.members[from]
	sender.acks.add(m.Ack, sender.received)
	return nil
}

func (c *Core[T]) validate(m Message[T]) (from int, err error) {
	from, ok := slices.BinarySearch(c.config.Members, m.From)
	if !ok || from == c.self {
		return 0, fmt.Errorf("%w: %d is not another member", ErrBadMessage, m.From)
	}
	sender := &c.members[from]
	u := m.Update
	if u != nil && (u.Timestamp.Process != m.From || u.Timestamp.Time > m.Sent || !sender.canAccept(u.Number)) {
		return 0, fmt.Errorf("%w: update %v with number %d from %d has an invalid timestamp or number", ErrBadMessage, u.Timestamp, u.Number, m.From)
	}
	if a := m.Ack; a != nil && (len(a.Counts) != len(c.members) || len(sender.acks.early) >= MaxAhead) {
		return 0, fmt.Errorf("%w: ack %v from %d has the wrong length or exceeds MaxAhead", ErrBadMessage, a.Counts, m.From)
	}
	return from, nil
}

func (c *Core[T]) enqueue(from int, u *Update[T]) {
	c.queue.insert(queued[T]{u, from}, c.config.Rule.Before)
	c.members[from].recordUpdate(u.Number, u.Timestamp)
}

// Stored reports that the sender's updates up to the given number are on disk.
func (c *Core[T]) Stored(sender clock.ProcessID, number uint64) {
	if i, ok := slices.BinarySearch(c.config.Members, sender); ok {
		c.members[i].stored = max(c.members[i].stored, number)
	}
}

// Send returns the next message for all other members, if there is one. An ack
// is piggybacked on the last unsent update, so it never covers an unsent one.
func (c *Core[T]) Send() (Message[T], bool) {
	m := Message[T]{From: c.config.Self}
	if len(c.unsent) > 0 {
		m.Update = c.unsent[0]
		c.unsent[0] = nil
		c.unsent = c.unsent[1:]
	}
	if len(c.unsent) == 0 {
		m.Ack = c.acknowledge()
	}
	if m.Update == nil && m.Ack == nil {
		return m, false
	}
	m.Sent = c.clock.Tick()
	return m, true
}

// acknowledge applies the rule to each sender's next updates, and returns an ack
// if it allowed any.
func (c *Core[T]) acknowledge() *Ack {
	counts := c.members[c.self].acks.counts
	advanced := false
	for i := range c.members {
		sender := &c.members[i]
		ackableCount := sender.received
		if c.config.Durable {
			ackableCount = min(ackableCount, sender.stored)
		}
		for counts[i] < ackableCount && c.shouldAck(sender.slot(counts[i]+1)) {
			counts[i]++
			advanced = true
		}
	}
	if !advanced {
		return nil
	}
	ack := &Ack{Counts: slices.Clone(counts)}
	if c.config.Rule.PostDate {
		ack.Issued = c.members[c.self].received
	}
	return ack
}

func (c *Core[T]) shouldAck(s *slot) bool {
	condition := c.config.Rule.Decide(Situation{
		Self:        c.config.Self,
		Update:      s.timestamp,
		OwnPending:  c.members[c.self].findEarliestExcept(s.timestamp),
		WasWithheld: s.withheld,
	})
	if condition == Withheld && c.config.Rule.PostDate {
		condition = PostDatedAck
	}
	if c.config.Trace != nil && (condition != Withheld || !s.withheld) {
		c.config.Trace(s.timestamp, condition)
	}
	s.condition = condition
	s.withheld = condition == Withheld
	return !s.withheld
}

// Deliver removes and returns the head of the queue if every member has
// acknowledged it. It does not advance the clock.
func (c *Core[T]) Deliver() (Update[T], bool) {
	if len(c.queue) == 0 {
		return Update[T]{}, false
	}
	head := c.queue[0]
	for i := range c.members {
		if !c.members[i].acks.covers(head.sender, head.Number) {
			return Update[T]{}, false
		}
	}
	c.queue.pop()
	c.members[head.sender].removeDelivered()
	return *head.Update, true
}
