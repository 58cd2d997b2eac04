package engine

import (
	"errors"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// Effects is what a driver must do. It keeps the order within each list, then
// calls Reset.
type Effects struct {
	Sends  []Send
	Writes []StorageOp
	// Deliveries go to the store's cache at once, and to the application when it
	// is ready for them.
	Deliveries []Delivery
	// Fetches are to be answered from the store, once Deliveries are in its cache.
	Fetches []FetchRequest
	// CloseLinks are links that the engine already counts as down.
	CloseLinks []clock.ProcessID
	Events     []Event
	// Deadline, unless 0, is when to call SetTime and Flush again at the latest.
	Deadline time.Duration
	// Halt, once set, is why the engine has stopped. The lists are then the last.
	Halt error
}

// Reset empties the lists and keeps their capacity.
func (x *Effects) Reset() {
	x.Sends = truncate(x.Sends)
	x.Writes = truncate(x.Writes)
	x.Deliveries = truncate(x.Deliveries)
	x.Fetches = truncate(x.Fetches)
	x.CloseLinks = truncate(x.CloseLinks)
	x.Events = truncate(x.Events)
}

func truncate[T any](items []T) []T {
	clear(items)
	return items[:0]
}

// Send is a frame for some peers.
type Send struct {
	To    []clock.ProcessID
	Frame wire.Frame
}

// FetchRequest is a peer's request for history.
type FetchRequest struct {
	From  clock.ProcessID
	Fetch *wire.Fetch
}

// DeliveryKind says what a [Delivery] asks of the applier.
type DeliveryKind uint8

const (
	DeliverEntry      DeliveryKind = iota // apply the entry
	DeliverCompletion                     // only call the Completion
	DeliverSnapshot                       // restore the store's newest snapshot
	DeliverCaughtUp                       // nothing delivered anywhere was missing at this point
	DeliverReadRound                      // release the reads of ReadRound and earlier rounds
)

// Delivery is the next item for the application's side of the node.
type Delivery struct {
	Type DeliveryKind
	// Replay marks an entry that some node's application had applied before this
	// run caught up.
	Replay bool
	history.Delivered
	// Completion, if set, belongs to a proposal of this node's. It is to be given
	// Outcome once the entry has been applied.
	Completion Completion
	Outcome    history.Outcome
	// Checkpoint is the metadata to take a snapshot with.
	Checkpoint *history.Metadata
	ReadRound  uint64
}

// Completion reports a proposal's outcome to its sender.
type Completion interface{ Complete(history.Outcome) }

func (e *Engine) send(p *peer, frame wire.Frame) { e.multicast(p.address, frame) }

func (e *Engine) multicast(to []clock.ProcessID, frame wire.Frame) {
	if len(to) > 0 {
		e.out.Sends = append(e.out.Sends, Send{to, frame})
	}
}

func (e *Engine) emit(event Event) { e.out.Events = append(e.out.Events, event) }

func (e *Engine) queueDelivery(delivery Delivery) {
	e.out.Deliveries = append(e.out.Deliveries, delivery)
}

func (e *Engine) halt(err error) {
	if e.out.Halt == nil {
		e.out.Halt = err
	}
}

// discardEffects drops what a halted engine had asked for. A diverged one still
// stores its result and publishes its digest, which the others need for theirs.
func (e *Engine) discardEffects() {
	var writes []StorageOp
	isDiverged := errors.Is(e.out.Halt, ErrDiverged)
	if isDiverged {
		writes = e.out.Writes
	}
	e.out = Effects{Halt: e.out.Halt, Writes: writes}
	if isDiverged {
		e.heartbeat.scheduleForAll()
		e.sendHeartbeats()
	}
}

// earliest returns the earlier of two deadlines, where 0 means none.
func earliest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
