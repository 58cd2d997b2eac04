package workload

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Node is how the load reaches one node of a system. T is that system's handle
// on a message in flight. The caller reuses a payload as soon as a call returns.
type Node[T any] interface {
	// Send queues a message, and Wait returns once it is confirmed.
	Send(payload []byte) (T, error)
	Wait(T) error
	// Call is both at once, as a request handler would do it.
	Call(payload []byte) error
}

// Stream is the messages of one goroutine.
type Stream[T any] struct {
	Node  Node[T]
	First ID
	Size  int
	// It ends when Stop is set, or after Limit messages.
	Stop  *atomic.Bool
	Limit uint64
}

func (s Stream[T]) shouldContinue(sent uint64) bool { return sent < s.Limit && !s.Stop.Load() }

// Pipeline keeps inFlight messages outstanding, and returns how many were confirmed.
func (s Stream[T]) Pipeline(inFlight int) (sent uint64, err error) {
	payload := NewPayload(s.Size)
	window := make([]T, inFlight)
	slot := 0
	for ; s.shouldContinue(sent); sent++ {
		if sent >= uint64(inFlight) {
			if err := s.Node.Wait(window[slot]); err != nil {
				return 0, err
			}
		}
		window[slot], err = s.Node.Send((s.First + ID(sent)).Stamp(payload))
		if err != nil {
			return 0, err
		}
		slot++
		if slot == inFlight {
			slot = 0
		}
	}
	for _, pending := range window[:min(sent, uint64(inFlight))] {
		if err := s.Node.Wait(pending); err != nil {
			return 0, err
		}
	}
	return sent, nil
}

// callSequentially sends one message at a time, and appends each latency to times unless it is nil.
func (s Stream[T]) callSequentially(times *[]time.Duration) (sent uint64, err error) {
	payload := NewPayload(s.Size)
	for ; s.shouldContinue(sent); sent++ {
		var start time.Time
		if times != nil {
			start = time.Now()
		}
		if err := s.Node.Call((s.First + ID(sent)).Stamp(payload)); err != nil {
			return 0, err
		}
		if times != nil {
			*times = append(*times, time.Since(start))
		}
	}
	return sent, nil
}

// NewPayload returns bytes that no disk can compress or skip as zeros.
func NewPayload(size int) []byte {
	payload := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	return payload
}
