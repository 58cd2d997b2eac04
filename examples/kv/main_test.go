package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// The three nodes run in this process, on an in-memory network. In the synctest
// bubble their timeouts take no real time.
func TestServer_ServesAtAnyNodeWhileMajorityRuns(t *testing.T) { synctest.Test(t, runServerTest) }

func runServerTest(t *testing.T) {
	peers := map[clock.ProcessID]string{1: "a", 2: "b", 3: "c"}
	network := transport.NewMemory()
	dir := t.TempDir()
	nodes := map[clock.ProcessID]server{}
	startNodes := func(ids ...clock.ProcessID) {
		for _, id := range ids {
			s, err := openServer(tomcast.Config{ID: id, Peers: peers, Dir: filepath.Join(dir, peers[id]), Network: network})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { s.Close() })
			nodes[id] = s
		}
		for _, id := range ids {
			if err := nodes[id].Node().WaitReady(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	sendRequest := func(id clock.ProcessID, method, path, body, key string, expectedStatus int) string {
		t.Helper()
		request := httptest.NewRequest(method, path, strings.NewReader(body))
		response := httptest.NewRecorder()
		request.Header.Set("Idempotency-Key", key)
		nodes[id].ServeHTTP(response, request)
		if response.Code != expectedStatus {
			t.Fatalf("%s %s at node %d: %d %s, expected %d", method, path, id, response.Code, response.Body, expectedStatus)
		}
		return response.Body.String()
	}

	startNodes(1, 2, 3)
	sendRequest(1, "GET", "/colour", "", "", http.StatusNotFound)
	sendRequest(1, "PUT", "/colour", "blue", "first", http.StatusCreated)
	sendRequest(2, "PUT", "/colour", "green", "", http.StatusOK)
	sendRequest(3, "PUT", "/colour", "blue", "first", http.StatusCreated)   // a retry, which changes nothing
	sendRequest(2, "PUT", "/colour", "blue", `"first"`, http.StatusCreated) // the same key, quoted
	sendRequest(3, "PUT", "/colour", "red", "first", http.StatusConflict)
	sendRequest(3, "PUT", "/big", strings.Repeat("x", 1<<20+1), "", http.StatusBadRequest)
	sendRequest(3, "POST", "/colour", "", "", http.StatusMethodNotAllowed)

	network.Isolate("c")
	sendRequest(3, "PUT", "/shape", "round", "", http.StatusGatewayTimeout) // may be applied later, so a proxy must not retry it
	sendRequest(1, "PUT", "/size", "large", "", http.StatusCreated)
	sendRequest(3, "GET", "/size", "", "", http.StatusServiceUnavailable)
	network.Heal()

	if err := errors.Join(nodes[1].Close(), nodes[2].Close(), nodes[3].Close()); err != nil {
		t.Fatal(err)
	}
	startNodes(2, 3)
	if value := sendRequest(3, "GET", "/colour", "", "", http.StatusOK); value != "green" {
		t.Errorf("after a restart the value is %q, expected green", value)
	}
	sendRequest(2, "DELETE", "/colour", "", "", http.StatusOK)
	sendRequest(3, "GET", "/colour", "", "", http.StatusNotFound)
}
