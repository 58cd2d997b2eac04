package messages

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// testServer is one node that serves the log.
type testServer struct {
	testutil.Checker
	service      *server.Service
	node         *tomcast.Node
	client       http.Client
	takeSnapshot func() (tomcast.Snapshot, error)
}

func startServer(t testing.TB, config tomcast.Config, app server.App) *testServer {
	var takeSnapshot func() (tomcast.Snapshot, error)
	s := startServerWithApp(t, config, App(func(host *server.Host) (*tomcast.Node, error) {
		takeSnapshot = host.Config.Snapshot
		return app(host)
	}))
	s.takeSnapshot = takeSnapshot
	return s
}

// getState returns a copy of the node's topics.
func (s *testServer) getState() *logstate.State {
	snapshot, err := s.takeSnapshot()
	s.RequireNoError(err)
	var encoded bytes.Buffer
	s.RequireNoError(snapshot.Write(&encoded))
	state := logstate.New(httpapi.MaxTopics, maxIndexBytes)
	s.RequireNoError(state.Restore(&encoded))
	return state
}

func startServerWithApp(t testing.TB, config tomcast.Config, app server.App) *testServer {
	if !config.InMemory && config.Dir == "" {
		config.Dir = t.TempDir()
	}
	service, err := server.Start(server.Settings{Node: config, Addr: "127.0.0.1:0"}, zap.NewNop(), app)
	testutil.RequireNoError(t, err)
	s := &testServer{Checker: testutil.Checker{TB: t}, service: service, node: service.Node}
	s.client.Transport = new(http.Transport)
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		s.AssertNoError(service.Close())
	})
	return s
}

// openPlainNode is the App with no state and no routes.
func openPlainNode(host *server.Host) (*tomcast.Node, error) { return tomcast.Open(host.Config) }

func makeSingleNodeConfig(config tomcast.Config) tomcast.Config {
	config.ID = 1
	config.Peers = map[clock.ProcessID]string{1: "127.0.0.1:0"}
	return config
}

// startSingleNode starts a group of one, and waits until it is ready.
func startSingleNode(t testing.TB, config tomcast.Config, app server.App) *testServer {
	s := startServer(t, makeSingleNodeConfig(config), app)
	s.RequireNoError(s.node.WaitReady(s.WaitContext()))
	return s
}

func startDefaultNode(t testing.TB) *testServer {
	return startSingleNode(t, tomcast.Config{}, openPlainNode)
}

func (s *testServer) request(method, path string, body io.Reader, headers ...string) *http.Response {
	s.Helper()
	request, err := http.NewRequestWithContext(s.WaitContext(), method, "http://"+s.service.Addr+path, body)
	s.RequireNoError(err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	response, err := s.client.Do(request)
	s.RequireNoError(err)
	s.Cleanup(func() { response.Body.Close() })
	return response
}

func (s *testServer) get(path string) *http.Response {
	s.Helper()
	return s.request("GET", path, nil)
}

func (s *testServer) post(path, body string, headers ...string) *http.Response {
	s.Helper()
	return s.request("POST", path, strings.NewReader(body), headers...)
}

// requireResponse reads the body, which must contain every substring.
func (s *testServer) requireResponse(response *http.Response, status int, substrings ...string) string {
	s.Helper()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		s.Fatalf("%s: status is %d, expected %d: %.300s (%v)", response.Request.URL, response.StatusCode, status, body, err)
	}
	s.RequireContains(string(body), substrings...)
	return string(body)
}

func (s *testServer) requireError(response *http.Response, status int, code httpapi.Code) {
	s.Helper()
	s.requireResponse(response, status, fmt.Sprintf(`"code":%q`, code))
}

func (s *testServer) postMessages(messages ...string) {
	s.Helper()
	for _, message := range messages {
		s.requireResponse(s.post("/v1/messages", message), 200)
	}
}

// sendRaw writes a request on a new connection.
func (s *testServer) sendRaw(format string, args ...any) net.Conn {
	s.Helper()
	conn, err := net.Dial("tcp", s.service.Addr)
	s.RequireNoError(err)
	s.Cleanup(func() { conn.Close() })
	deadline, _ := s.WaitContext().Deadline()
	s.RequireNoError(conn.SetDeadline(deadline))
	_, err = fmt.Fprintf(conn, format, args...)
	s.RequireNoError(err)
	return conn
}

type streamLine struct {
	Index uint64
	Data  []byte
	Error *httpapi.Error
}

// requireMessages fails on any line that is not a message, as a simple client would.
func (s *testServer) requireMessages(query string, expected ...string) {
	s.Helper()
	var actual []string
	for text := range strings.Lines(s.requireResponse(s.get("/v1/messages"+query), 200)) {
		var line streamLine
		if json.Unmarshal([]byte(text), &line) != nil || line.Index == 0 {
			s.Fatalf("%s: the line %.200q is not a message", query, text)
		}
		actual = append(actual, string(line.Data))
	}
	if !slices.Equal(actual, expected) {
		s.Fatalf("%s: the messages are %.50q, expected %.50q", query, actual, expected)
	}
}
