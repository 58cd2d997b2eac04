package sim

import (
	"errors"
	"slices"
	"strconv"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/statemachine"
)

const maxOpenCalls = 16

// workload is the callers on a host.
type workload struct {
	// calls are those without an answer, oldest first. queuedCount of them are in the driver.
	calls       []*call
	queuedCount int
	reads       []read
}

// call is one attempt at a send.
type call struct {
	statemachine.Call[uint64]
	send    *send
	payload []byte
	queued  driver.Queued
	done    func(history.Outcome)
	// isAwaited means that the run does not end before the call does.
	isAwaited bool
}

// IsComplete implements [statemachine.SendTracker].
func (c *call) IsComplete() bool { return c.queued.Batch != nil && c.queued.Batch.IsComplete() }

type read struct {
	done       <-chan struct{}
	minIndex   uint64
	atFollower bool
}

// runClient makes one caller's next request: a read, a send, or a retry at this node of
// a keyed send from anywhere.
func (h *Host) runClient() {
	s := h.sim
	if s.faultsEnded {
		return
	}
	switch keyed := s.oracle.keyedSends; {
	case s.withChance(0.2):
		h.reads = append(h.reads, read{h.driver.BeginRead(), s.oracle.end().Index, !h.isMember})
	case len(h.calls) >= maxOpenCalls:
	case len(keyed) > 0 && s.withChance(0.1):
		h.submit(pick(s, keyed[max(0, len(keyed)-4):]...), nil)
	default:
		for range pick(s, 1, 1, 1, 4) {
			h.submitNew(pick(s, 0, 0, 40, 700), s.withChance(0.3))
		}
	}
	s.schedule(s.drawDelay(s.scenario.sendInterval), h, h.runClient)
}

func (h *Host) submitNew(size int, isKeyed bool) {
	h.submit(h.sim.oracle.newSend(command{Data: make([]byte, size)}, isKeyed), nil)
}

func (h *Host) submit(s *send, done func(history.Outcome)) {
	if h.mode == wire.ModeObserver {
		return
	}
	c := &call{send: s, done: done, isAwaited: !h.sim.faultsEnded || !s.command.IsForApp}
	callID := uint64(statemachine.NoCall)
	if !s.isKeyed {
		callID = h.replica.OpenCall(&c.Call, c)
	}
	buffer, err := h.replica.EncodeCommand(s.command, callID)
	if err != nil {
		h.Failf("encoding send %d: %v", s.command.SendNumber, err)
	}
	c.payload = slices.Clone(buffer.Payload)
	buffer.Release()
	h.sim.oracle.recordAttempt(h, s, c.payload)
	h.calls = append(h.calls, c)
	h.queueCalls()
}

// queueCalls passes calls to the driver until its queue is full.
func (h *Host) queueCalls() {
	for ; h.queuedCount < len(h.calls); h.queuedCount++ {
		c := h.calls[h.queuedCount]
		if c.send.isKeyed {
			body := history.AppendMessage(nil, c.payload)
			key := history.NewKey(strconv.Itoa(c.send.command.SendNumber), 0, body)
			c.queued, _ = h.driver.SendEntry(engine.Proposal{MessageCount: 1, Key: key, Body: body})
		} else {
			c.queued, _ = h.driver.Send(c.payload)
		}
		if c.queued.Batch == nil {
			return
		}
	}
}

// collectAnswers checks the calls and reads that have returned.
func (h *Host) collectAnswers() {
	for len(h.calls) > 0 && h.calls[0].IsComplete() && h.driver.Err() == nil {
		c := h.calls[0]
		h.calls = h.calls[1:]
		h.queuedCount--
		outcome, err := c.queued.Batch.Outcome()
		if err == nil {
			outcome.Index += uint64(c.queued.Offset)
		} else if errors.Is(err, driver.ErrOutcomeUnknown) {
			outcome.Result = history.Unknown
		}
		h.sim.oracle.checkOutcome(h, c, outcome)
		if c.done != nil {
			c.done(outcome)
		}
	}
	h.queueCalls()
	h.reads = slices.DeleteFunc(h.reads, func(r read) bool {
		select {
		case <-r.done:
			h.sim.oracle.checkRead(h, r)
			return true
		default:
			return false
		}
	})
}

func (h *Host) hasOpenCalls() bool {
	return len(h.reads) > 0 || slices.ContainsFunc(h.calls, func(c *call) bool { return c.isAwaited })
}
