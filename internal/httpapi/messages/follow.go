package messages

import (
	"context"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// followLog sends the messages up to endIndex, and then each new one.
func (s *stream) followLog(ctx context.Context, endIndex uint64) error {
	feed := s.route.feed
	subscription := feed.subscribe(s.topics)
	defer feed.unsubscribe(subscription)
	s.bufferLimit = smallBufferBytes
	defer s.releaseLargeBuffer()
	timer := time.NewTimer(keepAliveInterval)
	defer timer.Stop()
	for {
		feedEnd := feed.getEnd()
		err := s.sendUpTo(ctx, max(feedEnd, endIndex))
		if err != nil || s.remaining == 0 {
			return err
		}
		err = s.flush(s.route.log.node.Ready())
		if err == nil {
			err = s.waitForMessages(ctx, subscription, feedEnd, timer)
		}
		if err != nil {
			return err
		}
	}
}

// waitForMessages returns when there may be messages after feedEnd, or a heartbeat is due.
func (s *stream) waitForMessages(ctx context.Context, subscription *subscriber, feedEnd uint64, timer *time.Timer) error {
	isWaiting, err := s.route.feed.beginWait(subscription, feedEnd)
	if !isWaiting {
		return err
	}
	s.releaseLargeBuffer()
	timeout := s.getHeartbeatInterval()
	if untilDue := timeout - time.Since(s.lastWrite); untilDue > 0 {
		timeout = untilDue
	}
	timer.Reset(timeout)
	select {
	case <-subscription.woken:
		s.hadNoView = false
	case <-ctx.Done():
		err = ctx.Err()
	case <-timer.C:
		// EventSource has no idle timeout, so only the end of the stream moves it to another node.
		// One check alone could meet a view change, and end every stream at once.
		hasNoView := s.isEventStream && !s.stale && !s.route.log.node.Ready()
		if hasNoView && s.hadNoView {
			err = tomcast.ErrNoView
		}
		s.hadNoView = hasNoView
	}
	skipIndex := s.route.feed.endWait(subscription)
	if s.cursor.after == feedEnd || s.cursor.after > feedEnd && s.cursor.isVerified {
		s.cursor.after = max(s.cursor.after, skipIndex)
		s.cursor.isVerified = true
	}
	return err
}

// tryGrowBuffer gives a subscriber a large buffer, if it has none and one is free.
func (s *stream) tryGrowBuffer() bool {
	if s.bufferLimit == streamBufferBytes || s.route.largeBuffers.TryAcquire(1) != nil {
		return false
	}
	s.bufferLimit = streamBufferBytes
	return true
}

// releaseLargeBuffer keeps the contents, and frees the rest of the memory.
func (s *stream) releaseLargeBuffer() {
	if s.bufferLimit == streamBufferBytes {
		s.bufferLimit = smallBufferBytes
		s.buffer = append([]byte(nil), s.buffer...)
		s.route.largeBuffers.Release(1)
	}
}
