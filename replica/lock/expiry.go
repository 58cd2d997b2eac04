package lock

import (
	"container/heap"
	"time"
)

// expiryRetryInterval is how long a node waits before it proposes an expiry again.
const expiryRetryInterval = 500 * time.Millisecond

// expiryQueue is one node's record of when each renewal expires, on that node's
// monotonic clock. It is not replicated. A TTL starts when the node applies the
// renewal, so a node that lags, restarts or is suspended expires leases late, never early.
type expiryQueue struct {
	timers    timerHeap
	byRenewal map[uint64]*expiryTimer
}

type expiryTimer struct {
	renewal         uint64
	start, deadline time.Duration
	heapIndex       int
}

func (q *expiryQueue) applyChanges(now time.Duration, changes []change) {
	for _, c := range changes {
		switch c.kind {
		case changeStarted:
			q.addTimer(c.renewal, now, c.ttl)
		case changeSuperseded, changeReleased, changeExpired:
			if timer := q.byRenewal[c.renewal]; timer != nil {
				heap.Remove(&q.timers, timer.heapIndex)
				delete(q.byRenewal, c.renewal)
			}
		}
	}
}

// rebuildTimers follows a replaced state. A renewal that had a timer keeps its start.
func (q *expiryQueue) rebuildTimers(now time.Duration, s *state) {
	previous := *q
	*q = expiryQueue{}
	for renewal, lease := range s.byRenewal {
		q.addTimer(renewal, now-previous.getAge(now, renewal), lease.ttl)
	}
	if s.isRecovering() {
		q.addTimer(s.recoveryWait, now-previous.getAge(now, s.recoveryWait), MaxTTL)
	}
}

func (q *expiryQueue) addTimer(renewal uint64, start, ttl time.Duration) {
	if q.byRenewal == nil {
		q.byRenewal = map[uint64]*expiryTimer{}
	}
	timer := &expiryTimer{renewal: renewal, start: start, deadline: start + ttl}
	q.byRenewal[renewal] = timer
	heap.Push(&q.timers, timer)
}

// getAge returns how long ago this node applied a renewal, or 0 if it has no timer.
func (q *expiryQueue) getAge(now time.Duration, renewal uint64) time.Duration {
	if timer := q.byRenewal[renewal]; timer != nil {
		return now - timer.start
	}
	return 0
}

func (q *expiryQueue) getNextDeadline() (deadline time.Duration, ok bool) {
	if len(q.timers) == 0 {
		return 0, false
	}
	return q.timers[0].deadline, true
}

// collectExpired returns the OpExpire to propose at now, if any. Its renewals are
// returned again every expiryRetryInterval until a command removes them.
func (q *expiryQueue) collectExpired(now time.Duration) (Command, bool) {
	c := Command{Op: OpExpire}
	for len(c.Renewals) < maxExpiriesPerCommand && len(q.timers) > 0 && q.timers[0].deadline <= now {
		c.Renewals = append(c.Renewals, q.timers[0].renewal)
		q.timers[0].deadline = now + expiryRetryInterval
		heap.Fix(&q.timers, 0)
	}
	return c, len(c.Renewals) > 0
}

// timerHeap orders by deadline, and then by renewal so that a simulation is repeatable.
type timerHeap []*expiryTimer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].deadline != h[j].deadline {
		return h[i].deadline < h[j].deadline
	}
	return h[i].renewal < h[j].renewal
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex = i
	h[j].heapIndex = j
}

func (h *timerHeap) Push(x any) {
	timer := x.(*expiryTimer)
	timer.heapIndex = len(*h)
	*h = append(*h, timer)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return timer
}
