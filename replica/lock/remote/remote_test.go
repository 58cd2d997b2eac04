package remote_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
)

func TestClient_SendsOneRequestPerAcquireAndRelease(t *testing.T) {
	s := newTestServer(t)
	const callerCount = 16
	var requestCount, holderCount atomic.Int32
	client := s.dialServers(s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		s.handler.ServeHTTP(w, r)
	})))
	var callers sync.WaitGroup
	for range callerCount {
		callers.Go(func() {
			s.AssertNoError(client.Do(t.Context(), lockName, lock.MaxTTL, func(ctx context.Context, _ lock.Guard) error {
				s.AssertEqual("the number of holders", holderCount.Add(1), 1)
				defer holderCount.Add(-1)
				_, err := s.locks.TryAcquire(ctx, lockName, lock.MaxTTL)
				s.AssertErrorIs(err, lock.ErrBusy)
				return nil
			}))
		})
	}
	callers.Wait()
	s.AssertEqual("the number of requests", requestCount.Load(), 2*callerCount)
}

func TestClient_KeepsQueuePositionWhenServerDies(t *testing.T) {
	s := newTestServer(t)
	dyingServer := httptest.NewServer(s.handler)
	holder := s.acquireLock(s.locks.Client)
	tokens := make([]uint64, 2)
	var waiters sync.WaitGroup
	for i, client := range []*lock.Client{s.dialServers(dyingServer.URL, s.serveHandler(s.handler)).Client, s.locks.Client} {
		waiters.Go(func() {
			s.AssertNoError(client.Do(t.Context(), lockName, lock.MaxTTL, func(_ context.Context, guard lock.Guard) error {
				tokens[i] = guard.Token
				return nil
			}))
		})
		s.waitForWaiters(i + 1)
	}
	dyingServer.Listener.Close()
	dyingServer.CloseClientConnections()
	dyingServer.Close()
	s.AssertNoError(holder.Release(t.Context()))
	waiters.Wait()
	s.AssertEqual("the waiters' tokens", tokens, []uint64{holder.Token() + 1, holder.Token() + 2})
}

// serverFault is a handler that fails every request. It may apply the request first.
type serverFault func(testServer, http.ResponseWriter, *http.Request)

var serverFaults = map[string]serverFault{
	"no response": func(_ testServer, _ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	},
	"rejects credentials": func(s testServer, w http.ResponseWriter, r *http.Request) {
		s.newAuthenticatingHandler().ServeHTTP(w, r)
	},
	"applied, then 504 from a proxy": func(s testServer, w http.ResponseWriter, r *http.Request) {
		s.handler.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusGatewayTimeout)
	},
	"applied, then disconnected": func(s testServer, _ http.ResponseWriter, r *http.Request) {
		s.handler.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	},
	"another kind of server": func(_ testServer, w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html></html>")
	},
}

// forEachFault runs all its subtests at once, whatever -parallel is, since they mostly
// wait for timers.
func forEachFault(t *testing.T, test func(testServer, serverFault)) {
	t.Parallel()
	var subtests sync.WaitGroup
	for name, fault := range serverFaults {
		subtests.Go(func() {
			t.Run(name, func(t *testing.T) { test(openTestServer(t), fault) })
		})
	}
	subtests.Wait()
}

func TestClient_AcquiresOnceThroughFailover(t *testing.T) {
	forEachFault(t, func(s testServer, fault serverFault) {
		previous := s.acquireLock(s.locks.Client)
		s.RequireNoError(previous.Release(t.Context()))
		faultyURL := s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fault(s, w, r) }))
		lease, err := s.dialServers(faultyURL, s.serveHandler(s.handler)).TryAcquire(t.Context(), lockName, lock.MaxTTL)
		s.RequireNoError(err)
		s.AssertEqual("the token", lease.Token(), previous.Token()+1)
		s.RequireNoError(lease.Release(t.Context()))
		s.WaitUntil("the lock is free", func() bool { return s.locks.Info(lockName) == lock.Info{} })
	})
}

func TestClient_RenewsThroughFailover(t *testing.T) {
	forEachFault(t, func(s testServer, fault serverFault) {
		var faulty atomic.Bool
		firstURL := s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if faulty.Load() {
				fault(s, w, r)
			} else {
				s.handler.ServeHTTP(w, r)
			}
		}))
		const ttl = 9 * time.Second
		lease, err := s.dialServers(firstURL, s.serveHandler(s.handler)).Acquire(t.Context(), lockName, ttl)
		s.RequireNoError(err)
		faulty.Store(true)
		firstDeadline := time.Now().Add(lease.Remaining())
		s.WaitUntil("the lease is renewed or lost", func() bool {
			return lease.Err() != nil || lease.Remaining()-time.Until(firstDeadline) > ttl/4
		})
		s.AssertNoError(lease.Release(t.Context()))
	})
}

func TestClient_ReportsRejectedCredentials(t *testing.T) {
	s := newTestServer(t)
	_, err := s.dialServers(s.serveHandler(s.newAuthenticatingHandler())).Acquire(t.Context(), lockName, lock.MaxTTL)
	s.AssertEqual("the error code", testutil.RequireErrorAs[*httpapi.Error](t, err).Code, httpapi.Unauthorized)
	if errors.Is(err, lock.ErrUnavailable) {
		t.Errorf("%v matches ErrUnavailable, which callers retry", err)
	}
}

func TestClient_ReportsStoppedServerAsUnavailable(t *testing.T) {
	s := newTestServer(t)
	s.RequireNoError(s.locks.Close())
	url := s.serveHandler(s.handler)
	client, err := remote.Dial(remote.Config{Servers: []string{url}, Timeout: time.Millisecond})
	s.RequireNoError(err)
	defer client.Close()
	_, err = client.Acquire(t.Context(), lockName, lock.MaxTTL)
	s.AssertErrorIs(err, lock.ErrUnavailable)
	s.AssertContains(err, url)
}
