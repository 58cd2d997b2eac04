package order

import "github.com/tomcast/tomcast/clock"

// holdBack is the queue of undelivered updates, earliest first. A sorted slice
// is faster than a heap: a new update nearly always belongs at the end.
type holdBack[T any] []queued[T]

type queued[T any] struct {
	*Update[T]
	sender int // index among the members
}

func (q *holdBack[T]) insert(u queued[T], before func(a, b clock.Timestamp) bool) {
	s := append(*q, u)
	i := len(s) - 1
	for ; i > 0 && before(u.Timestamp, s[i-1].Timestamp); i-- {
		s[i] = s[i-1]
	}
	s[i] = u
	*q = s
}

func (q *holdBack[T]) pop() {
	(*q)[0] = queued[T]{}
	*q = (*q)[1:]
}
