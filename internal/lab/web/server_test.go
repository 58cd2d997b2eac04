package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/internal/lab/api"
)

func sendRequest(method, host, path, origin, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Host = host
	if origin != "" {
		r.Header.Set("Origin", origin)
	}
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, r)
	return w
}

func TestHandler_RejectsOtherHostAndOrigin(t *testing.T) {
	for _, test := range []struct {
		host, origin string
		expected     int
	}{
		{"127.0.0.1:7878", "", http.StatusOK},
		{"localhost:9000", "http://localhost:9000", http.StatusOK},
		{"[::1]:7878", "", http.StatusOK},
		{"other.example:7878", "", http.StatusForbidden},
		{"localhost.other.example", "http://localhost.other.example", http.StatusForbidden},
		{"127.0.0.1:7878", "http://other.example", http.StatusForbidden},
		{"127.0.0.1:7878", "http://127.0.0.1:3000", http.StatusForbidden},
		{"127.0.0.1:7878", "null", http.StatusForbidden},
	} {
		page := sendRequest("GET", test.host, "/", test.origin, "")
		run := sendRequest("POST", test.host, "/api/run", test.origin, `{"builtin": "two-sites"}`)
		if page.Code != test.expected || run.Code != test.expected {
			t.Errorf("host %s, origin %q: got %d and %d, expected %d", test.host, test.origin, page.Code, run.Code, test.expected)
		}
	}
}

func TestHandler_RejectsOversizedRequest(t *testing.T) {
	response := sendRequest("POST", "localhost", "/api/run", "", strings.Repeat("x", api.MaxRequestBytes+1))
	if response.Code != http.StatusBadRequest {
		t.Errorf("status %d: %s", response.Code, response.Body)
	}
}

func TestHandler_LimitsConcurrentRequests(t *testing.T) {
	handler := newRunHandler()
	var pending sync.WaitGroup
	defer pending.Wait()
	for range maxConcurrentRequests {
		body, bodyWriter := io.Pipe()
		defer bodyWriter.Close()
		pending.Go(func() { handler(httptest.NewRecorder(), httptest.NewRequest("POST", "/api/run", body)) })
		_, _ = bodyWriter.Write([]byte("{")) // returns once the handler is reading
	}
	response := httptest.NewRecorder()
	handler(response, httptest.NewRequest("POST", "/api/run", strings.NewReader("{}")))
	if response.Code != http.StatusServiceUnavailable {
		t.Errorf("status %d: %s", response.Code, response.Body)
	}
}
