package driver

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
)

const (
	// minBlockBytes is the least size of the blocks that batches are cut from, and
	// so of a full batch. Blocks are larger while the queue is long.
	minBlockBytes = 256 << 10
	// batchOverhead is what a batch counts for in the queue besides its bytes.
	batchOverhead = 256
	// A batch is left to fill while a few updates are in flight. Batches thus grow
	// with the load, and no timer ever holds one back. A longer round trip allows
	// more in flight, one for each roundTripPerUpdate, so that little is added to it.
	minInFlight, maxInFlight = 2, 64
	roundTripPerUpdate       = 500 * time.Microsecond
)

// batcher gathers sent messages into batches, each of which becomes one update:
// one timestamp, one log record and one ack for all of its messages.
type batcher struct {
	driver        *Driver
	limitBytes    int
	hasUnproposed atomic.Bool // some batch has not been proposed

	mu            sync.Mutex
	open          *Batch   // the last of batches, if it takes more messages
	block         []byte   // the open batch's bytes, and the free space after them
	batches       []*Batch // all that are not complete, oldest first
	proposedCount int      // how many of those the engine has
	queuedBytes   int
	roundTrip     time.Duration // approximately the recent minimum
	capacityFreed Signal
	rejection     error
}

// Batch is the messages of one update, from their sending until their outcome.
type Batch struct {
	proposal  engine.Proposal
	batcher   *batcher
	bytes     int
	createdAt time.Duration

	done       chan struct{}
	isComplete atomic.Bool
	outcome    history.Outcome
	err        error
}

// Done is closed when the batch is complete.
func (b *Batch) Done() <-chan struct{} { return b.done }

// IsComplete reports whether Done is closed, or about to be.
func (b *Batch) IsComplete() bool { return b.isComplete.Load() }

// Outcome may be called once the batch is complete.
func (b *Batch) Outcome() (history.Outcome, error) { return b.outcome, b.err }

// Queued is the result of an attempt to send. Either Batch or Room is set.
type Queued struct {
	Batch *Batch
	// Offset is the message's position in the batch.
	Offset uint32
	// Room is closed when a full queue may have capacity again.
	Room <-chan struct{}
}

func (b *batcher) init(d *Driver) {
	b.driver = d
	b.limitBytes = int(d.cfg.Engine.WindowBytes)
	b.roundTrip = maxInFlight * roundTripPerUpdate
}

// Send copies a message into the open batch. It is the per-message path: a lock and
// an append. An error matches ErrNotSent.
func (d *Driver) Send(payload []byte) (Queued, error) {
	b := &d.batcher
	b.mu.Lock()
	if b.queuedBytes >= b.limitBytes || b.rejection != nil {
		defer b.mu.Unlock()
		return b.refuseSend()
	}
	size := len(payload) + history.MessageOverhead
	isNewBatch := b.open == nil || cap(b.block)-len(b.block) < size
	if isNewBatch {
		b.closeOpenBatch()
		if cap(b.block) < size {
			b.block = make([]byte, 0, max(min(minBlockBytes, b.limitBytes), b.queuedBytes/4, size))
		}
		b.open = b.push(engine.Proposal{})
	}
	batch := b.open
	b.block = history.AppendMessage(b.block, payload)
	b.queuedBytes += size
	batch.bytes += size
	offset := batch.proposal.MessageCount
	batch.proposal.MessageCount++
	b.mu.Unlock()
	if isNewBatch {
		d.host.Wake(WorkerSender)
	}
	return Queued{Batch: batch, Offset: offset}, nil
}

// SendEntry queues a proposal as a batch of its own, and keeps its body.
func (d *Driver) SendEntry(proposal engine.Proposal) (Queued, error) {
	b := &d.batcher
	b.mu.Lock()
	if b.queuedBytes >= b.limitBytes || b.rejection != nil {
		defer b.mu.Unlock()
		return b.refuseSend()
	}
	b.closeOpenBatch()
	batch := b.push(proposal)
	b.mu.Unlock()
	d.host.Wake(WorkerSender)
	return Queued{Batch: batch}, nil
}

// refuseSend is the backpressure. Any free capacity admits any message, so a large one cannot starve.
func (b *batcher) refuseSend() (Queued, error) {
	if b.rejection != nil {
		return Queued{}, NewNotSentError(b.rejection)
	}
	return Queued{Room: b.capacityFreed.Next()}, nil
}

func (b *batcher) push(proposal engine.Proposal) *Batch {
	batch := &Batch{
		proposal: proposal, batcher: b, bytes: batchOverhead + len(proposal.Body),
		createdAt: b.driver.host.Now(), done: make(chan struct{}),
	}
	batch.proposal.Completion = batch
	b.batches = append(b.batches, batch)
	b.queuedBytes += batch.bytes
	b.hasUnproposed.Store(true)
	return batch
}

// closeOpenBatch leaves the rest of the batch's block to the next.
func (b *batcher) closeOpenBatch() {
	if b.open == nil {
		return
	}
	length := len(b.block)
	b.open.proposal.Body = b.block[:length:length]
	b.block = b.block[length:]
	b.open = nil
}

// propose gives the engine what it can take, and reports whether that was anything.
// The caller holds the driver's lock.
func (b *batcher) propose(e *engine.Engine) (proposed bool) {
	for b.hasUnproposed.Load() && e.CanPropose() {
		proposal, ok := b.takeNext(e.InFlight())
		if !ok {
			break
		}
		e.Propose(proposal)
		proposed = true
	}
	return proposed
}

func (b *batcher) takeNext(inFlight int) (engine.Proposal, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.proposedCount == len(b.batches) {
		return engine.Proposal{}, false
	}
	batch := b.batches[b.proposedCount]
	if batch == b.open {
		if inFlight >= min(max(int(b.roundTrip/roundTripPerUpdate), minInFlight), maxInFlight) {
			return engine.Proposal{}, false
		}
		b.closeOpenBatch()
	}
	b.proposedCount++
	b.hasUnproposed.Store(b.proposedCount < len(b.batches))
	proposal := batch.proposal
	batch.proposal.Body = nil // a caller that keeps the batch must not keep the bytes
	return proposal, true
}

// Complete implements [engine.Completion]. Batches complete in order.
func (batch *Batch) Complete(outcome history.Outcome) {
	b := batch.batcher
	latency := b.driver.host.Now() - batch.createdAt
	b.driver.cfg.Metrics.ObserveLatency(latency)
	b.mu.Lock()
	b.roundTrip = min(latency, b.roundTrip+b.roundTrip/64+1)
	if batch.IsComplete() {
		b.mu.Unlock()
		return // failPending came first
	}
	b.batches[0] = nil
	b.batches = b.batches[1:]
	b.proposedCount--
	b.queuedBytes -= batch.bytes
	b.capacityFreed.Fire()
	batch.outcome = outcome
	batch.err = newOutcomeError(outcome)
	batch.isComplete.Store(true)
	b.mu.Unlock()
	close(batch.done)
}

func (b *batcher) rejectNewSends(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rejection == nil {
		b.rejection = cause
	}
	b.capacityFreed.Fire()
}

// failPending fails the proposed batches, whose outcome is unknown, and optionally
// the others, which were neither stamped nor forwarded.
func (b *batcher) failPending(cause error, includeUnproposed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := b.proposedCount
	if includeUnproposed {
		b.closeOpenBatch()
		b.block = nil
		count = len(b.batches)
	}
	for i, batch := range b.batches[:count] {
		batch.err = NewNotSentError(cause)
		if i < b.proposedCount {
			batch.err = NewUnknownError(cause)
		}
		batch.proposal.Body = nil
		b.queuedBytes -= batch.bytes
		batch.isComplete.Store(true)
		close(batch.done)
	}
	b.batches = slices.Delete(b.batches, 0, count)
	b.proposedCount = 0
	b.capacityFreed.Fire()
}

// RejectNewSends makes every later send fail with cause. It returns the last batch
// that is still queued, or nil.
func (d *Driver) RejectNewSends(cause error) *Batch {
	b := &d.batcher
	b.rejectNewSends(cause)
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.batches) == 0 {
		return nil
	}
	return b.batches[len(b.batches)-1]
}

// SendQueue returns the size of the batches that are not complete, and whether any
// has been proposed.
func (d *Driver) SendQueue() (bytes int, hasInFlight bool) {
	b := &d.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queuedBytes, b.proposedCount > 0
}
