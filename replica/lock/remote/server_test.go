package remote_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
	"github.com/tomcast/tomcast/transport"
)

const lockName = "x"

// testServer is a one-node lock service, whose handler a test serves on loopback.
type testServer struct {
	testutil.Checker
	locks   *lock.Node
	handler http.Handler
}

func newTestServer(t *testing.T) testServer {
	t.Parallel()
	return openTestServer(t)
}

func openTestServer(t *testing.T) testServer {
	locks, err := lock.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory(), Timeout: 5 * time.Second})
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { locks.Close() })
	testutil.RequireNoError(t, locks.Node().WaitReady(t.Context()))
	return testServer{testutil.Checker{TB: t}, locks, remote.Handler(locks.Node(), locks.Service, admin.Options{})}
}

func (s testServer) serveHandler(handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

// newAuthenticatingHandler rejects every client of these tests.
func (s testServer) newAuthenticatingHandler() http.Handler {
	return remote.Handler(s.locks.Node(), s.locks.Service, admin.Options{Token: "a token that the client lacks"})
}

func (s testServer) dialServers(servers ...string) *remote.Client {
	client, err := remote.Dial(remote.Config{Servers: servers})
	s.RequireNoError(err)
	s.Cleanup(client.Close)
	return client
}

func (s testServer) acquireLock(client *lock.Client) *lock.Lease {
	s.Helper()
	lease, err := client.Acquire(s.Context(), lockName, lock.MaxTTL)
	s.RequireNoError(err)
	return lease
}

// waitForWaiters fails if the count was reached only because leases expired.
func (s testServer) waitForWaiters(count int) {
	s.Helper()
	elapsed := s.WaitUntil(fmt.Sprint(count, " leases wait"), func() bool { return s.locks.Info(lockName).Waiting == count })
	if elapsed > lock.MaxTTL/2 {
		s.Fatalf("the wait queue had %d leases only after %v", count, elapsed)
	}
}
