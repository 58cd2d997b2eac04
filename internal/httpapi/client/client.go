// Package client calls a group over HTTP, and fails over to another node when one
// is unavailable. It must not import package tomcast, so that it links no node.
package client

import (
	"context"
	"crypto/rand"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// Client is safe for concurrent use.
type Client struct {
	servers   []string // base URLs
	token     string
	timeout   time.Duration
	transport *http.Transport

	preferred   atomic.Int32 // index in servers of the one to try first
	cachedIndex atomic.Pointer[cachedIndex]
}

// Request is one call, however many attempts it takes. Unless Once or Key is set,
// it must be idempotent.
type Request struct {
	Method, Path string
	// Body must not be changed afterwards: the transport may still be reading it for a failed attempt.
	Body []byte
	// Once gives every attempt the same random idempotency key, unless Key names one.
	Once bool
	Key  string
	// KeyTTL, unless 0, is how long the group must retain the key.
	KeyTTL time.Duration
	// Wait is how long the server may hold the request by design.
	Wait time.Duration

	// splittable means that the caller handles a proxy's 413 by sending smaller bodies.
	splittable bool
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// ServerCount returns the number of configured servers.
func (c *Client) ServerCount() int { return len(c.servers) }

// Call makes a request and decodes its JSON response. It retries until the
// client's timeout. If the servers fail it, the error is an [*httpapi.Error] whose
// Outcome covers all the attempts.
func (c *Client) Call[T any](ctx context.Context, request Request) (result T, err error) {
	if request.Once && request.Key == "" {
		request.Key = rand.Text()
	}
	var key string
	var since uint64
	if request.Key != "" {
		key, err = httpapi.FormatKey(request.Key)
		if err != nil {
			return result, ConfigError{err}
		}
		since, err = c.getRecentIndex(ctx)
		if err != nil {
			return result, err
		}
	}
	err = c.failOver(ctx, retryPolicy{timeout: c.timeout + request.Wait}, func(a *attempt) (err error) {
		header := http.Header{}
		if key != "" {
			header.Set(httpapi.KeyHeader, key)
		}
		if request.KeyTTL != 0 {
			header.Set(httpapi.TTLHeader, request.KeyTTL.String())
		}
		if key != "" && a.outcomeUnknown {
			// The group may have used and evicted the key, which must not then count as new.
			header.Set(httpapi.SinceHeader, strconv.FormatUint(since, 10))
		}
		result, err = a.call[T](ctx, request, header)
		return err
	})
	return result, err
}

// Try is [Client.Call] for a caller that retries by itself, and must see every
// attempt that may have taken effect. It tries each server at most once, and stops
// at the first unknown outcome. The next call starts after a server that failed,
// or that did not respond by ctx's deadline. It sends no idempotency key.
func (c *Client) Try[T any](ctx context.Context, request Request) (result T, err error) {
	err = c.failOver(ctx, retryPolicy{stopIfOutcomeUnknown: true}, func(a *attempt) (err error) {
		result, err = a.call[T](ctx, request, nil)
		return err
	})
	return result, err
}

// GetUntil gets path from the servers in turn until check accepts a response, or
// the client's timeout passes. With an error it returns the last response, if any.
func (c *Client) GetUntil[T any](ctx context.Context, path string, check func(*T) error) (T, error) {
	return c.getChecked(ctx, path, c.timeout, check)
}

// GetPreferred gets path from each server at most once. It returns the first
// response that check accepts, or else the first response.
func (c *Client) GetPreferred[T any](ctx context.Context, path string, check func(*T) error) (T, error) {
	var first *T
	result, err := c.getChecked(ctx, path, 0, func(response *T) error {
		if first == nil {
			first = response
		}
		return check(response)
	})
	if err != nil && first != nil {
		return *first, nil
	}
	return result, err
}

func (c *Client) getChecked[T any](ctx context.Context, path string, timeout time.Duration, check func(*T) error) (last T, err error) {
	err = c.failOver(ctx, retryPolicy{timeout: timeout}, func(a *attempt) error {
		response, err := a.get[T](ctx, path)
		if err != nil {
			return err
		}
		last = response
		return check(&response)
	})
	return last, err
}
