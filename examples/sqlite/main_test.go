package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

func TestService_ReportsUnknownOutcomeAs504(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := transport.NewMemory()
		peers := map[clock.ProcessID]string{1: "a", 2: "b"}
		services := map[clock.ProcessID]*service{}
		for id := range peers {
			s, err := openService(tomcast.Config{ID: id, Peers: peers, InMemory: true, Network: network}, filepath.Join(t.TempDir(), "db"))
			testutil.RequireNoError(t, err)
			defer s.close() //nolint:errcheck // the test has its result by then
			services[id] = s
		}
		testutil.RequireNoError(t, services[1].node.Barrier(t.Context()))
		network.Isolate("b")
		ctx := testutil.ContextWithTimeout(t, time.Minute)
		response := httptest.NewRecorder()
		services[1].newHandler().ServeHTTP(response, httptest.NewRequestWithContext(ctx, "POST", "/counters/visits", nil))
		testutil.AssertEqual(t, "status", response.Code, http.StatusGatewayTimeout)
	})
}

func TestService_RefusesDatabaseOfOtherGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := transport.NewMemory()
		startService := func(id clock.ProcessID, databasePath string) *service {
			t.Helper()
			config := tomcast.Config{ID: id, Peers: map[clock.ProcessID]string{1: "a"}, NonVoter: id != 1, InMemory: true, Network: network}
			s, err := openService(config, databasePath)
			testutil.RequireNoError(t, err)
			t.Cleanup(func() { _ = s.close() })
			return s
		}
		startGroup := func(databasePath string) *service {
			t.Helper()
			s := startService(1, databasePath)
			_, err := s.node.Multicast(t.Context(), []byte("visits"))
			testutil.RequireNoError(t, err)
			return s
		}
		oldDatabasePath := filepath.Join(t.TempDir(), "old.db")
		testutil.RequireNoError(t, startGroup(oldDatabasePath).close())
		time.Sleep(time.Second)
		startGroup(filepath.Join(t.TempDir(), "new.db")) // it reaches the same index

		joiner := startService(2, oldDatabasePath)
		testutil.RequireErrorIs(t, joiner.node.Barrier(testutil.ContextWithTimeout(t, time.Minute)), tomcast.ErrBeyondHistory)
	})
}

func TestService_AppliesEachMessageOnceAfterAnyFailure(t *testing.T) {
	dir := t.TempDir()
	network := transport.NewMemory()
	peers := map[clock.ProcessID]string{1: "a:1", 2: "b:1", 3: "c:1"}
	databasePath := func(id clock.ProcessID) string { return filepath.Join(dir, fmt.Sprint(id, ".db")) }
	startService := func(id clock.ProcessID) *service {
		t.Helper()
		s, err := openService(tomcast.Config{ID: id, Peers: peers, Dir: filepath.Join(dir, fmt.Sprint(id)), Network: network}, databasePath(id))
		testutil.RequireNoError(t, err)
		t.Cleanup(func() { _ = s.close() })
		return s
	}
	requireCount := func(s *service, method, expected string) {
		t.Helper()
		w := httptest.NewRecorder()
		s.newHandler().ServeHTTP(w, httptest.NewRequest(method, "/counters/visits", nil))
		if actual := strings.TrimSpace(w.Body.String()); actual != expected {
			t.Fatalf("%s returned %q, expected %q", method, actual, expected)
		}
	}
	a := startService(1)
	b := startService(2)
	c := startService(3)
	requireCount(a, "POST", "1")
	requireCount(c, "POST", "2")

	testutil.RequireNoError(t, c.close())
	oldDatabase, err := os.ReadFile(databasePath(3))
	testutil.RequireNoError(t, err)
	requireCount(b, "POST", "3")
	c = startService(3)
	requireCount(c, "GET", "3")

	// The second statement of a transaction fails, so the first must not count.
	_, err = c.db.Exec(`CREATE TRIGGER fail BEFORE UPDATE ON progress BEGIN SELECT raise(ABORT, 'disk full'); END`)
	testutil.RequireNoError(t, err)
	requireCount(a, "POST", "4")
	<-c.node.Done()
	testutil.RequireErrorIs(t, c.node.Err(), tomcast.ErrApplication)
	_, err = c.db.Exec(`DROP TRIGGER fail`)
	testutil.RequireNoError(t, errors.Join(err, c.close()))
	c = startService(3)
	requireCount(c, "GET", "4")

	// A power loss discards the database's latest commits, but not the log.
	testutil.RequireNoError(t, c.close())
	testutil.RequireNoError(t, os.WriteFile(databasePath(3), oldDatabase, 0o600))
	c = startService(3)
	requireCount(c, "GET", "4")

	testutil.RequireNoError(t, c.node.WaitReady(context.Background()))
	w := httptest.NewRecorder()
	r := httptest.NewRequest("GET", "http://localhost/v1/status", nil)
	r.RemoteAddr = "127.0.0.1:1"
	c.newHandler().ServeHTTP(w, r)
	if !strings.Contains(w.Body.String(), `"applied":4`) {
		t.Errorf("the status is %s", w.Body)
	}
}
