package sim

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
)

// oracle sees every node at once, and checks the guarantees: one history, on every
// member's disk, with each send in it once and in its sender's order.
type oracle struct {
	sim *simulation
	// history holds each position of the one order, as first delivered anywhere.
	history []membership.Position
	// checksums holds the application's correct state after each message.
	checksums map[uint64]uint64
	checksum  uint64

	sends          []*send
	keyedSends     []*send
	sendsByPayload map[uint64]*send
	// lastSends holds each node's latest unkeyed send that has been delivered.
	lastSends map[clock.ProcessID]*send

	stores map[membership.Voter]*storeFacts
	views  []*viewFacts // every view installed, by epoch
}

type send struct {
	command command
	isKeyed bool
	sender  clock.ProcessID
	index   uint64 // 0 until it is delivered
	// wasApplied is set once any node's application has had it.
	wasApplied bool
	// timerTimes is 1 more than the state's TimerTimes then, or 0 if unknown.
	timerTimes uint64
}

type storeFacts struct {
	unsynced []membership.EntryID
	// syncing are being made durable by the write in progress.
	syncing   []membership.EntryID
	durable   map[membership.EntryID]bool
	promised  membership.Epoch
	isRemoved bool
}

func (o *oracle) init(s *simulation) {
	*o = oracle{
		sim: s, history: make([]membership.Position, 1), checksums: map[uint64]uint64{},
		sendsByPayload: map[uint64]*send{}, lastSends: map[clock.ProcessID]*send{}, stores: map[membership.Voter]*storeFacts{},
	}
}

func (o *oracle) end() membership.Position { return o.history[len(o.history)-1] }

func (o *oracle) getFacts(voter membership.Voter) *storeFacts {
	if o.stores[voter] == nil {
		o.stores[voter] = &storeFacts{durable: map[membership.EntryID]bool{}}
	}
	return o.stores[voter]
}

func (o *oracle) newSend(c command, isKeyed bool) *send {
	c.SendNumber = len(o.sends)
	s := &send{command: c, isKeyed: isKeyed}
	o.sends = append(o.sends, s)
	if isKeyed {
		o.keyedSends = append(o.keyedSends, s)
	}
	return s
}

func (o *oracle) recordAttempt(h *Host, s *send, payload []byte) {
	s.sender = h.id
	o.sendsByPayload[xxhash.Sum64(payload)] = s
}

// checkOpened checks a store that has come through a crash.
func (o *oracle) checkOpened(h *Host, recovered *logstore.Recovered) {
	state := &recovered.State
	h.Logf("starts as store %04x at entry %d with %d more, having installed %v and promised %v",
		uint16(state.Self.Store), recovered.Metadata.Entries, len(recovered.Undelivered), state.Installed.Epoch, state.Promised)
	h.self = state.Self
	facts := o.getFacts(h.self)
	if h.isRolledBack {
		facts.promised = state.Promised
	}
	if facts.promised.After(state.Promised) {
		h.Failf("it has lost its promise of epoch %v", facts.promised)
	}
	o.checkAgreement(h, recovered.Metadata.Position)
	facts.unsynced = nil
	for _, entry := range recovered.Undelivered {
		facts.durable[entry.EntryID] = true
	}
}

func (o *oracle) beginWrite(h *Host, ops []engine.StorageOp) {
	facts, isSync := o.getFacts(h.self), false
	for _, op := range ops {
		if op.Entry != nil {
			facts.unsynced = append(facts.unsynced, op.Entry.EntryID)
		}
		if op.Chunk != nil && op.Chunk.Offset == 0 {
			o.sim.counts[SnapshotInstalls]++
		}
		isSync = isSync || op.NeedsSync()
	}
	if isSync {
		facts.syncing = facts.unsynced
		facts.unsynced = nil
	}
}

func (o *oracle) endWrite(h *Host) {
	facts := o.getFacts(h.self)
	if h.driver.Err() == nil {
		for _, id := range facts.syncing {
			facts.durable[id] = true
		}
	}
	facts.syncing = nil
}

// checkEffects checks all that an engine does, before the driver carries it out.
func (o *oracle) checkEffects(h *Host, e *engine.Engine, effects *engine.Effects) {
	o.observeState(h, e.State())
	for _, event := range effects.Events {
		h.isMember = event.Kind == engine.EventViewEstablished || h.isMember && event.Kind != engine.EventViewEnded
	}
	for _, send := range effects.Sends {
		o.checkPromise(h, send.Frame)
		o.sim.injectDuringViewChange(h, send)
	}
	for i := range effects.Deliveries {
		if delivery := &effects.Deliveries[i]; delivery.Type == engine.DeliverEntry {
			o.checkDelivery(h, delivery.Delivered)
		}
	}
}

func (o *oracle) checkPromise(h *Host, frame wire.Frame) {
	switch frame := frame.(type) {
	case *wire.Promise:
		o.getFacts(h.self).promised = frame.Epoch
	case *wire.Order:
		if promised := o.getFacts(h.self).promised; promised.After(frame.Epoch) {
			h.Failf("broken promise: it orders in epoch %v after promising %v", frame.Epoch, promised)
		}
	case *wire.InstallAck:
		h.hasJoined = true
		if promised := o.getFacts(h.self).promised; promised.After(frame.Epoch) {
			h.Failf("broken promise: it installs epoch %v after promising %v", frame.Epoch, promised)
		}
	}
}

func (o *oracle) checkAgreement(h *Host, position membership.Position) {
	if position.Entries >= uint64(len(o.history)) || o.history[position.Entries] != position {
		h.Failf("disagreement: its entry %d, stamped %v, is not the one that others delivered there", position.Entries, position.Timestamp)
	}
}

func (o *oracle) checkDelivery(h *Host, delivered history.Delivered) {
	if o.sim.tracing {
		h.Logf("delivers entry %d: %s, duplicate %t", delivered.After.Entries, describeEntry(delivered.Entry), delivered.Duplicate)
	}
	if delivered.After.Entries == uint64(len(o.history)) {
		o.extendHistory(h, delivered)
	}
	o.checkAgreement(h, delivered.After)
}

// extendHistory adds an entry that no node has delivered before.
func (o *oracle) extendHistory(h *Host, delivered history.Delivered) {
	h.hasJoined = true
	o.recordEstablished(h.installed)
	for _, member := range h.installed.Members {
		facts := o.getFacts(member)
		if !o.sim.scenario.store.Volatile && !facts.durable[delivered.EntryID] && !slices.Contains(facts.syncing, delivered.EntryID) {
			h.Failf("not durable: it delivers %s, which is not on the disk of member %d", describeEntry(delivered.Entry), member.Process)
		}
	}
	o.history = append(o.history, delivered.After)
	// Group time may trail after an outage. Only monotonic drift can put it ahead.
	if groupTime := time.Duration(delivered.After.UnixMicros) * time.Microsecond; groupTime > startUnixTime+o.sim.now+time.Minute && !o.mayFollowWrongClock() {
		h.Failf("group time is %v ahead", groupTime-startUnixTime-o.sim.now)
	}
	if delivered.Sender() != delivered.Timestamp.Process {
		o.sim.counts[Forwarded]++
	}
	if delivered.Duplicate && delivered.Key == nil {
		o.sim.counts[Resent]++
	}
	if delivered.Kind != history.Messages || delivered.Duplicate {
		return
	}
	for index, rest := delivered.First, delivered.Body; len(rest) > 0; index++ {
		var payload []byte
		payload, rest = history.NextMessage(rest)
		o.recordMessage(h, o.sendsByPayload[xxhash.Sum64(payload)], index)
	}
}

// mayFollowWrongClock reports whether one voter has ever been a majority.
func (o *oracle) mayFollowWrongClock() bool {
	return o.sim.counts[Recoveries] > 0 || slices.ContainsFunc(o.views, func(view *viewFacts) bool { return len(view.Voters) == 1 })
}

func (o *oracle) recordMessage(h *Host, s *send, index uint64) {
	if s == nil {
		h.Failf("it delivers a message at %d that no node sent", index)
	}
	number := s.command.SendNumber
	if s.index != 0 {
		h.Failf("duplicate: send %d is delivered at both %d and %d", number, s.index, index)
	}
	if !s.isKeyed {
		// This holds across a node's runs too: a later session voids the earlier ones.
		if last := o.lastSends[s.sender]; last != nil && last.index != 0 && last.command.SendNumber > number {
			h.Failf("out of order: send %d of node %d is delivered after its send %d", number, s.sender, last.command.SendNumber)
		}
		o.lastSends[s.sender] = s
	}
	s.index = index
	o.checksum = addToChecksum(o.checksum, number)
	o.checksums[index] = o.checksum
	o.sim.counts[Messages]++
}

func (o *oracle) checkApplied(h *Host, message *driver.Message) {
	s := o.sends[h.state.Last.SendNumber]
	if message.Replay && !s.wasApplied {
		h.Failf("message %d is marked as a replay, but no node has applied it", message.Index)
	}
	if s.wasApplied && s.timerTimes != 0 && s.timerTimes != h.state.TimerTimes+1 {
		h.Failf("its timers up to index %d ran at other times than another node's", message.Index)
	}
	s.wasApplied = true
	s.timerTimes = h.state.TimerTimes + 1
	if h.state.Checksum != o.checksums[message.Index] && h.machine != o.sim.scenario.nondeterministic {
		h.Failf("its application's state is wrong at index %d", message.Index)
	}
	if !s.isKeyed && message.Sender != s.sender {
		h.Failf("message %d is from node %d, not %d", message.Index, s.sender, message.Sender)
	}
}

func (o *oracle) hasCorrectState(h *Host) bool {
	return h.driver.AppliedIndex() == o.end().Index && h.state.Checksum == o.checksum
}

// checkOutcome checks the outcome reported to a sender.
func (o *oracle) checkOutcome(h *Host, c *call, outcome history.Outcome) {
	s := c.send
	switch result := outcome.Result; {
	case result == history.Accepted && outcome.Index == s.index:
		checksum, err := c.Result()
		if s.isKeyed {
			checksum, err = h.replica.KeyedResult(s.index)
		}
		if err != nil || checksum != o.checksums[s.index] && h.machine != o.sim.scenario.nondeterministic {
			h.Failf("send %d has the wrong result %d: %v", s.command.SendNumber, checksum, err)
		}
	case result == history.KeyRepeated && outcome.Index == s.index && s.isKeyed:
		o.sim.counts[Repeats]++
	case result == history.InSnapshot && s.index != 0:
	case result == history.Unknown:
	default:
		h.Failf("send %d is at index %d, but its sender is told %+v", s.command.SendNumber, s.index, outcome)
	}
}

func (o *oracle) checkRead(h *Host, r read) {
	o.sim.counts[Reads]++
	if r.atFollower {
		o.sim.counts[FollowerReads]++
	}
	if index := h.driver.AppliedIndex(); index < r.minIndex {
		h.Failf("stale read: it sees index %d, but %d was delivered before the read began", index, r.minIndex)
	}
}

// truncate follows a recovery, which loses what its survivor lacks.
func (o *oracle) truncate(position membership.Position) {
	o.history = o.history[:position.Entries+1]
	o.views = nil
	o.checksum = o.checksums[position.Index]
	for _, s := range o.sends {
		if s.index > position.Index {
			s.index = 0
			s.timerTimes = 0
		}
	}
}
