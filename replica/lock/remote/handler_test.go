package remote_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/replica/lock"
)

func TestHandler_Routes(t *testing.T) {
	s := newTestServer(t)
	url := s.serveHandler(s.handler) + "/v1/locks"
	baseToken := s.acquireLock(s.locks.Client).Token()
	formatToken := func(offset uint64) string { return fmt.Sprintf(`"token":%d`, baseToken+offset) }
	for _, step := range []struct {
		route, body    string
		expectedStatus int
		expectedText   string
	}{
		{"/acquire", `{"name": "../a b", "id": "one", "ttl": "1m", "owner": "me"}`, 200, `{"id":"one",` + formatToken(1) + "}"},
		{"/acquire", `{"name": "../a b", "id": "one", "ttl": "1m"}`, 200, `{"id":"one",` + formatToken(1) + "}"},
		{"/acquire", `{"name": "../a b", "ttl": "1m"}`, 409, "lock_busy"},
		{"/acquire", `{"name": "../a b", "id": "two", "ttl": "1m", "wait": "1ms"}`, 409, "lock_waiting"},
		{"?name=..%2Fa+b", "", 200, "{" + formatToken(1) + `,"owner":"me","waiting":1}`},
		{"/release", `{"name": "../a b", "id": "one"}`, 200, "{}"},
		{"/release", `{"name": "../a b", "id": "one"}`, 200, "{}"},
		{"/renew", `{"name": "../a b", "id": "one"}`, 410, "lease_gone"},
		{"/renew", `{"name": "../a b", "id": "two"}`, 200, `{"id":"two",` + formatToken(2) + "}"},
		{"/acquire", `{"name": "../a b", "ttl": "1m", "wait": "1ms"}`, 409, "lock_busy"},
		{"/acquire", `{"name": "c", "ttl": "1m"}`, 200, formatToken(3)},
		{"/acquire", "\uFEFF{\"name\": \"e\", \"ttl\": \"1m\"}\r\n", 200, formatToken(4)},

		// Each error names what is wrong.
		{"/acquire", `{"name": "d", "ttl": 10}`, 400, "not a duration"},
		{"/acquire", `{"name": "d"}`, 400, "ttl is 0s"},
		{"/acquire", `{"name": "d\r", "ttl": "1s"}`, 400, "control characters"},
		{"/acquire", `{"name": "d", "ttl": "1s", "wait": "1s"}`, 400, "wait is 1s"},
		{"/acquire", `{"name": "d", "ttl": "1s", "wiat": "1s"}`, 400, `\"wiat\"`},
		{"/acquire", `{"name": 7, "ttl": "1s"}`, 400, `\"name\"`},
		{"/acquire", `["d"]`, 400, "JSON object"},
		{"/acquire", "\xff\xfe{\x00}\x00", 400, "UTF-16"},
		{"/acquire", "{\"name\": \"caf\xe9\", \"ttl\": \"1s\"}", 400, "invalid UTF-8"}, // Latin-1
		{"/acquire", `{"name": "d", "name": "e", "ttl": "1s"}`, 400, "duplicate"},
		{"/acquire", `{"name": "f", "ttl": "1s"}}`, 400, "after top-level value"},
		{"/renew", `{"name": "../a b", "id": "two", "owner": "other"}`, 400, `\"owner\"`},
		{"/release", `{"name": "../a b", "id": "two", "wait": "1s"}`, 400, `\"wait\"`},
		{"/release", `{"name": "c"}`, 400, `id is \"\"`},
		{"?name=c%0D", "", 400, "control characters"},
		{"", "", 400, "name=NAME"},
	} {
		method := http.MethodPost
		if step.body == "" {
			method = http.MethodGet
		}
		request, err := http.NewRequest(method, url+step.route, strings.NewReader(step.body))
		s.RequireNoError(err)
		response, err := http.DefaultClient.Do(request)
		s.RequireNoError(err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		s.RequireNoError(err)
		if response.StatusCode != step.expectedStatus || !strings.Contains(string(body), step.expectedText) {
			t.Errorf("%s %s: %s %s, expected %d and %s", step.route, step.body, response.Status, body, step.expectedStatus, step.expectedText)
		}
	}
}

func TestHandler_RemovesDisconnectedWaiters(t *testing.T) {
	s := newTestServer(t)
	url := s.serveHandler(s.handler)
	s.acquireLock(s.locks.Client)
	client := s.dialServers(url)
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	callers.Go(func() {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/locks/acquire", strings.NewReader(`{"name": "x", "ttl": "1m", "wait": "20s"}`))
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			response.Body.Close()
		}
	})
	callers.Go(func() {
		_, err := client.Acquire(ctx, lockName, lock.MaxTTL)
		s.AssertErrorIs(err, context.Canceled)
	})
	s.waitForWaiters(2)
	cancel()
	callers.Wait()
	s.waitForWaiters(0)
}
