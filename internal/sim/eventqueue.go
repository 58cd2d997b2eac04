package sim

import "time"

type event struct {
	at       time.Duration
	sequence uint64 // orders events of equal times
	owner    *Host
	action   func()
}

func (e *event) isBefore(other *event) bool {
	return e.at < other.at || e.at == other.at && e.sequence < other.sequence
}

// eventQueue is a binary heap, earliest first. container/heap would allocate each
// event, and the queue is the simulator's hottest code.
type eventQueue struct {
	events       []event
	lastSequence uint64
}

func (q *eventQueue) push(at time.Duration, owner *Host, action func()) {
	q.lastSequence++
	q.events = append(q.events, event{at, q.lastSequence, owner, action})
	for i := len(q.events) - 1; i > 0 && q.events[i].isBefore(&q.events[(i-1)/2]); i = (i - 1) / 2 {
		q.swap(i, (i-1)/2)
	}
}

func (q *eventQueue) pop() event {
	first, last := q.events[0], len(q.events)-1
	q.swap(0, last)
	q.events = q.events[:last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && q.events[child+1].isBefore(&q.events[child]) {
			child++
		}
		if !q.events[child].isBefore(&q.events[parent]) {
			break
		}
		q.swap(parent, child)
	}
	return first
}

func (q *eventQueue) swap(i, j int) { q.events[i], q.events[j] = q.events[j], q.events[i] }
