package admin_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
	"github.com/tomcast/tomcast/transport"
)

// These are only values of Request.RemoteAddr; the tests open no socket.
const localAddress, remoteAddress = "127.0.0.1:1", "192.0.2.1:1"

func openNode(t *testing.T, config tomcast.Config) *tomcast.Node {
	config.Peers = map[clock.ProcessID]string{1: "a"}
	config.InMemory = true
	node, err := tomcast.Open(config)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	testutil.RequireNoError(t, node.WaitReady(t.Context()))
	return node
}

// caller makes requests to a handler from one address with one token.
type caller struct {
	t              *testing.T
	handler        http.Handler
	address, token string
}

func (c caller) assertResponse(route string, status int, substrings ...string) *httptest.ResponseRecorder {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequest(method, "http://localhost"+path, nil)
	request.RemoteAddr = c.address
	request.Header.Set("Authorization", "Bearer "+c.token)
	response := httptest.NewRecorder()
	c.handler.ServeHTTP(response, request)
	testutil.AssertEqual(c.t, "the status of "+route, response.Code, status)
	testutil.AssertContains(c.t, response.Body, substrings...)
	return response
}

func newLocalCaller(t *testing.T, node *tomcast.Node) caller {
	return caller{t: t, handler: admin.Handler(node, admin.Options{}), address: localAddress}
}

func TestHandler_RequiresTheTokenOrALocalCaller(t *testing.T) {
	node := openNode(t, tomcast.Config{ID: 1, Network: transport.NewMemory()})
	withoutToken := admin.Handler(node, admin.Options{})
	withToken := admin.Handler(node, admin.Options{Token: "right"})
	for _, route := range []string{"GET /v1/status", "GET /v1/backup", "DELETE /v1/members/1", "POST /v1/recover"} {
		caller{t, withoutToken, remoteAddress, ""}.assertResponse(route, 403, `"code":"forbidden"`)
		caller{t, withToken, localAddress, "wrong"}.assertResponse(route, 401, `"code":"unauthorized"`)
	}
	caller{t, withoutToken, remoteAddress, ""}.assertResponse("GET /readyz", 200)
	caller{t, withToken, remoteAddress, "right"}.assertResponse("GET /v1/status", 200, `"members":[1]`)
}

func TestHandler_ObserverIsHealthyButNotReady(t *testing.T) {
	network := transport.NewMemory()
	openNode(t, tomcast.Config{ID: 1, Network: network})
	c := newLocalCaller(t, openNode(t, tomcast.Config{ID: 2, Listen: "b", Observer: true, Network: network}))
	c.assertResponse("GET /healthz", 200)
	c.assertResponse("GET /readyz", 503, `"code":"observer"`)
}

func TestHandler_RefusesAnImpossibleRemovalOrRecovery(t *testing.T) {
	node := openNode(t, tomcast.Config{ID: 1, Network: transport.NewMemory()})
	c := newLocalCaller(t, node)
	c.assertResponse("DELETE /v1/members/1", 409, `"code":"refused"`)
	c.assertResponse("DELETE /v1/members/one", 400, `"code":"bad_request"`)
	c.assertResponse("POST /v1/recover", 409, `"code":"group_changed"`)
	c.assertResponse("POST /v1/recover?group="+node.Status().Group, 409, `"code":"refused"`)
}

func TestHandler_ServesABackupUntilTheNodeStops(t *testing.T) {
	node := openNode(t, tomcast.Config{ID: 1, Network: transport.NewMemory()})
	_, err := node.Multicast(t.Context(), []byte("kept"))
	testutil.RequireNoError(t, err)
	c := newLocalCaller(t, node)
	backup := c.assertResponse("GET /v1/backup", 200, "kept")
	testutil.AssertEqual(t, "the trailer", backup.Result().Trailer.Get("Tomcast-Index"), 1)
	stored, err := tomcast.Restore(t.TempDir(), 0, backup.Body)
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the restored index", stored.Index, 1)

	testutil.RequireNoError(t, node.Close())
	c.assertResponse("GET /healthz", 503, `"code":"stopping"`)
	c.assertResponse("GET /v1/backup", 503, `"code":"stopping"`)
}
