package driver

import (
	"sync"

	"github.com/tomcast/tomcast/internal/protocol/engine"
)

// readQueue lets concurrent reads share one of the engine's rounds.
type readQueue struct {
	mu          sync.Mutex
	next        *readRound // not yet started, so a new read may join it
	outstanding *readRound
}

type readRound struct {
	number uint64
	done   chan struct{}
}

// BeginRead returns a channel that is closed once the application has applied every
// message that any node had delivered before the call.
func (d *Driver) BeginRead() <-chan struct{} {
	q := &d.reads
	q.mu.Lock()
	if q.next == nil {
		q.next = &readRound{done: make(chan struct{})}
	}
	round, isIdle := q.next, q.outstanding == nil
	q.mu.Unlock()
	if isIdle {
		d.Step(d.startReadRound)
	}
	return round.done
}

// startReadRound runs under the driver's lock.
func (d *Driver) startReadRound(e *engine.Engine) {
	q := &d.reads
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.outstanding == nil {
		q.outstanding = q.next
		q.next = nil
	}
	if q.outstanding != nil && (q.outstanding.number == 0 || q.outstanding.number>>generationShift != d.generation) {
		q.outstanding.number = e.RequestRead() | d.generation<<generationShift
	}
}

// releaseReads completes a round, and starts the next if any read has come since.
func (d *Driver) releaseReads(number uint64) {
	q := &d.reads
	q.mu.Lock()
	if q.outstanding != nil && q.outstanding.number <= number {
		close(q.outstanding.done)
		q.outstanding = nil
	}
	hasNext := q.next != nil
	q.mu.Unlock()
	if hasNext {
		d.Step(d.startReadRound)
	}
}
