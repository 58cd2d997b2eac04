//go:build !race

// This test sends too many messages to run quickly under the race detector.

package messages

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/tomcast"
)

// The retry comes when exactly one key has been evicted, and again after one more.
func TestPost_SinceZeroExpiresWithItsKey(t *testing.T) {
	t.Parallel()
	var clockOffset atomic.Int64
	config := tomcast.Config{InMemory: true}
	nodeaccess.GetOptions(&config).Now = func() time.Time { return time.Now().Add(time.Duration(clockOffset.Load())) }
	s := startSingleNode(t, config, openPlainNode)
	post := func(key string) string {
		response := s.post("/v1/messages", "x", httpapi.KeyHeader, key, httpapi.SinceHeader, "0")
		return strconv.Itoa(response.StatusCode)
	}
	s.AssertEqual("the first status", post("first"), 200)
	const senderCount = 250
	var senders sync.WaitGroup
	for sender := range senderCount {
		senders.Go(func() {
			for n := sender; n < tomcast.KeyWindow; n += senderCount {
				_, err := s.node.MulticastBatch(t.Context(), tomcast.Key{Name: strconv.Itoa(n)}, nil)
				s.AssertNoError(err)
			}
		})
	}
	senders.Wait()
	clockOffset.Store(int64(2 * tomcast.DefaultKeyTTL))
	s.WaitUntil("every key's TTL has passed", func() bool { return time.Until(s.node.GroupTime()) > 3*tomcast.DefaultKeyTTL/2 })
	s.requireResponse(s.post("/v1/messages", "unkeyed"), 200) // its entry evicts the first key
	s.AssertEqual("the status after one eviction", post("first"), 409)
	s.requireResponse(s.post("/v1/messages", "y", httpapi.KeyHeader, "another"), 200)
	s.AssertEqual("the status after two evictions", post("first"), 409)
}
