package lock

import "sync"

// maxConcurrentRenewals limits a client's renewals in flight. Leases that were acquired
// together are renewed together, and without a limit their requests would time out.
const maxConcurrentRenewals = 256

// renewalQueue holds a client's leases whose renewal is due.
type renewalQueue struct {
	mu          sync.Mutex
	workerCount int
	pending     []*Lease
}

// submitLease queues a renewal. Unless maxConcurrentRenewals goroutines are already
// doing so, the calling goroutine then renews leases until the queue is empty.
func (q *renewalQueue) submitLease(lease *Lease) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, lease)
	if q.workerCount == maxConcurrentRenewals {
		return
	}
	q.workerCount++
	for len(q.pending) > 0 {
		next := q.pending[0]
		q.pending[0] = nil
		q.pending = q.pending[1:]
		q.mu.Unlock()
		next.renewLease()
		q.mu.Lock()
	}
	q.workerCount--
}
