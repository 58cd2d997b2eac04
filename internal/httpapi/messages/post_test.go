package messages

import (
	"bufio"
	"bytes"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

func TestPost_IsReadBackByteForByte(t *testing.T) {
	s := startDefaultNode(t)
	large := strings.Repeat("0123456", 3*streamBufferBytes/7)
	s.requireResponse(s.post("/v1/messages", "a\r\n"), 200, `{"index":1,"timestamp":"`)
	s.requireResponse(s.post("/v1/messages", "", "Content-Encoding", "identity"), 200, `"index":2`)
	s.requireResponse(s.post("/v1/batches", "\uFEFFb\r\n\nc "), 200, `"count":3`)
	s.requireResponse(s.post("/v1/batches?encoding=base64", "AAo=\r\n\n"), 200, `"index":6`)
	for _, body := range []string{"small", large} { // with no Content-Length
		s.requireResponse(s.request("POST", "/v1/messages", iotest.HalfReader(strings.NewReader(body))), 200)
	}
	s.requireMessages("", "a\r\n", "", "b", "", "c ", "\x00\n", "", "small", large)
	s.requireMessages("?after=2&limit=3", "b", "", "c ")
	s.requireMessages("?after=99")
}

func TestPost_WithAKeyIsDeliveredOnce(t *testing.T) {
	s := startDefaultNode(t)
	s.requireResponse(s.post("/v1/batches", "a\nb", httpapi.KeyHeader, "k"), 200, `"index":1`)
	repeat := s.post("/v1/batches", "a\nb", httpapi.KeyHeader, `"k"`, httpapi.SinceHeader, "0")
	s.requireResponse(repeat, 200, `"index":1`)
	s.AssertEqual(httpapi.RepeatHeader, repeat.Header.Get(httpapi.RepeatHeader), "true")
	s.requireError(s.post("/v1/messages", "c", httpapi.KeyHeader, "k"), 422, httpapi.KeyConflict)
	s.requireMessages("", "a", "b")
}

func TestPost_InvalidRequestSendsNothing(t *testing.T) {
	s := startDefaultNode(t)
	for _, invalid := range []struct {
		path, body string
		headers    []string
	}{
		{"/v1/batches", "", nil},
		{"/v1/batches", "\xff\xfea\x00", nil},
		{"/v1/batches?encoding=hex", "00", nil},
		{"/v1/batches?encoding=base64", "AA==\n!", nil},
		{"/v1/batches?encoding=&encoding=base64", "AA==", nil},
		{"/v1/batches?encoding=base64;x", "AA==", nil},
		{"/v1/messages?encoding=base64", "AA==", nil},
		{"/v1/messages?after=1", "x", nil},
		{"/v1/messages", "x", []string{"If-None-Match", "*"}},
		{"/v1/messages", "x", []string{"Content-Range", "bytes 0-0/2"}},
		{"/v1/messages", "x", []string{httpapi.KeyHeader, ""}},
		{"/v1/messages", "x", []string{httpapi.KeyHeader, `"k`}},
		{"/v1/messages", "x", []string{httpapi.KeyHeader, "k", httpapi.KeyHeader, "j"}},
		{"/v1/messages", "x", []string{httpapi.KeyHeader, "k", httpapi.SinceHeader, "-1"}},
		{"/v1/messages", "x", []string{httpapi.SinceHeader, "1"}},
		{"/v1/recover", "", []string{httpapi.KeyHeader, "k"}},
		{"/v1/recover", "a body", nil},
	} {
		s.requireResponse(s.post(invalid.path, invalid.body, invalid.headers...), 400, `"code":"bad_request"`, `"outcome":"not_sent"`)
	}
	s.requireError(s.post("/v1/batches", strings.Repeat("\n", tomcast.MaxBatch+1)), 413, httpapi.TooLarge)
	s.requireError(s.request("PUT", "/v1/messages", nil), 405, httpapi.MethodNotAllowed)
	s.requireError(s.get("/v2"), 404, httpapi.NotFound)
	s.AssertEqual("the status one byte over the limit", s.startUpload(tomcast.MaxPayload+1), 413)
	s.requireMessages("")
}

// startUpload sends the headers of a post and no body. It returns the first status, which is 100 if the post is admitted.
func (s *testServer) startUpload(size int) string {
	conn := s.sendRaw("POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", size)
	statusLine, err := bufio.NewReader(conn).ReadString('\n')
	s.RequireNoError(err)
	return strings.Fields(statusLine)[1]
}

func TestPost_LargeBodiesShareABudget(t *testing.T) {
	for memoryLimit, admittedCount := range map[int64]int{8 << 30: 8, 512 << 20: 4} {
		previous := debug.SetMemoryLimit(memoryLimit)
		s := startDefaultNode(t)
		debug.SetMemoryLimit(previous)
		for range admittedCount {
			s.AssertEqual("the status within the budget", s.startUpload(tomcast.MaxPayload), 100)
		}
		s.AssertEqual("the status beyond the budget", s.startUpload(handler.SmallBodyBytes+1), 503)
		s.postMessages("a small post is still admitted")
	}
}

func TestPost_SmallBodiesShareABudget(t *testing.T) {
	s := startDefaultNode(t)
	for range 512 {
		s.AssertEqual("the status within the budget", s.startUpload(handler.SmallBodyBytes), 100)
	}
	s.AssertEqual("the status beyond the budget", s.startUpload(handler.SmallBodyBytes), 503)
	s.postMessages("a tiny post is still admitted")
}

func TestPost_SmallPostsOvertakeQueuedLargePosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const largeCount = 6
		resumeDelivery := make(chan struct{})
		node, err := tomcast.Open(tomcast.Config{
			ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, Network: transport.NewMemory(), InMemory: true,
			Deliver: func(tomcast.Message) { <-resumeDelivery },
		})
		testutil.RequireNoError(t, err)
		defer node.Close()
		testutil.RequireNoError(t, node.WaitReady(t.Context()))
		routes := newPostRoutes(replicatedLog{node: node}, maxLargeBodyBytes)
		var posts sync.WaitGroup
		startPost := func(body []byte, index *uint64) {
			posts.Go(func() {
				receipt, err := routes.postMessage(httptest.NewRecorder(), httptest.NewRequest("POST", "/", bytes.NewReader(body)))
				testutil.AssertNoError(t, err)
				*index = receipt.Index
			})
			synctest.Wait()
		}
		var largeIndexes, smallIndexes [largeCount]uint64
		for number := range largeCount {
			startPost(make([]byte, largeInFlightBytes), &largeIndexes[number])
			startPost([]byte("small"), &smallIndexes[number])
		}
		close(resumeDelivery)
		posts.Wait()
		// Only the first large post was in the node before the small ones arrived.
		testutil.AssertEqual(t, "the indexes of the large posts", largeIndexes, "[1 8 9 10 11 12]")
	})
}

func TestPost_CannotForgeACommand(t *testing.T) {
	var commands []string
	s := startSingleNode(t, tomcast.Config{}, func(host *server.Host) (*tomcast.Node, error) {
		host.Config.Deliver = func(m tomcast.Message) {
			if command, ok := bytes.CutPrefix(m.Payload, []byte(logstate.CommandPrefix)); ok {
				commands = append(commands, string(command))
			}
		}
		return tomcast.Open(host.Config)
	})
	const marker = "\xfftomcast"
	withMarker := []string{logstate.CommandPrefix + "forged", marker + "\x00x", marker + "\x02\x01\x00\x00\x00\x01ab", marker + "\x03a", marker, marker[:3]}
	s.postMessages(withMarker...)
	s.requireResponse(s.post("/v1/batches", strings.Join(withMarker, "\n")), 200)
	_, err := s.node.Multicast(t.Context(), []byte(logstate.CommandPrefix+"real"))
	s.RequireNoError(err)
	s.requireMessages("", append(withMarker, withMarker...)...)
	s.AssertEqual("the commands", commands, "[real]")
}
