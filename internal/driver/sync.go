package driver

import (
	"sync"
	"sync/atomic"
)

// Signal wakes all waiters on a change. It costs one atomic load while there is no waiter.
type Signal struct{ channel atomic.Pointer[chan struct{}] }

// Next returns a channel that the next Fire closes. Call it before checking the
// condition, so that a change in between is not missed.
func (s *Signal) Next() <-chan struct{} {
	for {
		if current := s.channel.Load(); current != nil {
			return *current
		}
		s.channel.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

// Fire closes the channel that Next has returned, if any.
func (s *Signal) Fire() {
	if s.channel.Load() == nil {
		return
	}
	if current := s.channel.Swap(nil); current != nil {
		close(*current)
	}
}

// workQueue passes items to one worker, which takes all of them at a time. The
// protocol's windows bound it.
type workQueue[T any] struct {
	mu    sync.Mutex
	items []T
}

func (q *workQueue[T]) add(items ...T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, items...)
}

// take returns the queued items, and reuses the memory of the previous ones.
func (q *workQueue[T]) take(previous []T) []T {
	clear(previous)
	q.mu.Lock()
	defer q.mu.Unlock()
	items := q.items
	q.items = previous[:0]
	return items
}

func (q *workQueue[T]) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items) == 0
}

// isClosed reports whether a channel is closed, without waiting.
func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
