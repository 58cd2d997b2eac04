package messages

import (
	"context"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

// largeInFlightBytes is how much of the node's send queue the large posts may fill
// together. One that is larger still goes alone.
const largeInFlightBytes = 4 << 20

// postScheduler decides when a post is passed to the node, whose own queue admits
// waiting senders in no particular order. Large posts queue here, first in first
// out. A small post bypasses them, so it waits only for those that the node already has.
type postScheduler struct {
	largeInFlight *semaphore.Weighted

	mu sync.Mutex
	// smallPosts are those in progress that no large post is waiting for yet.
	smallPosts *sync.WaitGroup
}

func newPostScheduler() *postScheduler {
	return &postScheduler{largeInFlight: semaphore.NewWeighted(largeInFlightBytes), smallPosts: new(sync.WaitGroup)}
}

// waitForTurn blocks a large post. The caller must call release when the node has finished with the post.
func (s *postScheduler) waitForTurn(ctx context.Context, bodyBytes int) (release func(), err error) {
	if bodyBytes <= handler.SmallBodyBytes {
		return s.addSmallPost(), nil
	}
	weight := int64(min(bodyBytes, largeInFlightBytes))
	if !s.largeInFlight.TryAcquire(weight) {
		err = s.largeInFlight.Acquire(ctx, weight)
		if err != nil {
			return nil, httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Busy, "the post timed out in the queue of large posts")
		}
		s.waitForSmallPosts()
	}
	return func() { s.largeInFlight.Release(weight) }, nil
}

func (s *postScheduler) addSmallPost() (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.smallPosts.Add(1)
	return s.smallPosts.Done
}

// waitForSmallPosts waits for those in progress, each of which has a timeout.
// Later ones do not count, so they cannot starve the caller.
func (s *postScheduler) waitForSmallPosts() {
	s.mu.Lock()
	earlier := s.smallPosts
	s.smallPosts = new(sync.WaitGroup)
	s.mu.Unlock()
	earlier.Wait()
}
