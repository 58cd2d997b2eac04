package client

import (
	"context"
	"net/http"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
)

// StatusPath returns a tomcast.Status. Package adminclient decodes all of it.
const StatusPath = "/v1/status"

// maxCachedIndexAge keeps Idempotency-Since recent: an old index would make a retry look expired.
const maxCachedIndexAge = time.Second

// readiness is the part of a status that the client needs to choose a server.
type readiness struct {
	ID      clock.ProcessID `json:"id"`
	Ready   bool            `json:"ready"`
	Index   uint64          `json:"index"`
	Waiting struct {
		Reason string `json:"reason"`
		Advice string `json:"advice"`
	} `json:"waiting"`
}

func (r *readiness) requireReady() error {
	if r.Ready {
		return nil
	}
	return NewNotReadyError(r.Waiting.Reason + "; " + r.Waiting.Advice)
}

// NewNotReadyError returns the error of a status check that found a node outside an active view.
func NewNotReadyError(reason string) error {
	return httpapi.Errorf(http.StatusServiceUnavailable, httpapi.NoView, "this node is not in a working view: %s", reason)
}

// cachedIndex is an index that had been delivered at a known time.
type cachedIndex struct {
	index      uint64
	observedAt time.Time
}

// getRecentIndex returns the Idempotency-Since for a new key, which is 0 on an empty log.
func (c *Client) getRecentIndex(ctx context.Context) (uint64, error) {
	cached := c.cachedIndex.Load()
	if cached != nil && cached.index > 0 && time.Since(cached.observedAt) < maxCachedIndexAge {
		return cached.index, nil
	}
	status, err := c.GetUntil(ctx, StatusPath, (*readiness).requireReady)
	if err != nil {
		return 0, err
	}
	c.cachedIndex.Store(&cachedIndex{index: status.Index, observedAt: time.Now()})
	return status.Index, nil
}
