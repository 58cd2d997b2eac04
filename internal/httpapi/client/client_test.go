package client

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// oneRound as the timeout gives each server one attempt.
const oneRound = time.Nanosecond

// newMockClient returns a client of servers that are ready at index 5, and pass other requests to their handler.
func newMockClient(t *testing.T, timeout time.Duration, handlers ...http.HandlerFunc) *Client {
	var addresses []string
	for _, serve := range handlers {
		mux := http.NewServeMux()
		mux.Handle("/", serve)
		mux.HandleFunc(StatusPath, func(w http.ResponseWriter, _ *http.Request) {
			handler.WriteJSON(w, tomcast.Status{ID: 1, Ready: true, Index: 5})
		})
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		addresses = append(addresses, server.Listener.Addr().String())
	}
	c, err := New(Config{Servers: addresses, Timeout: timeout})
	testutil.RequireNoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func abortConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
func endResponse(http.ResponseWriter, *http.Request)     {}

func respondNoView(w http.ResponseWriter, _ *http.Request) { handler.WriteError(w, tomcast.ErrNoView) }

func respondReceipt(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, `{"index":6,"timestamp":"1.1"}`)
}

func respondUnauthorized(w http.ResponseWriter, _ *http.Request) {
	handler.WriteError(w, httpapi.Errorf(401, httpapi.Unauthorized, "wrong token"))
}

// respondAsProxy responds with a status and a body that is not JSON.
func respondAsProxy(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", status) }
}

// respondStream requires a substring in the query, sends text, and then calls finish.
func respondStream(expectedQuery, text string, finish http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.RawQuery, expectedQuery) {
			handler.WriteError(w, httpapi.BadRequestf("the query is %s", r.URL.RawQuery))
			return
		}
		w.Header().Set(httpapi.GroupHeader, "g")
		fmt.Fprint(w, text)
		_ = http.NewResponseController(w).Flush()
		finish(w, r)
	}
}

func TestPackage_LinksNoNode(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.Name}}{{end}}", ".").Output()
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the linked packages", strings.Fields(string(output)), "[clock httpapi client]")
}

func TestCall_RetryKeepsItsKeyAndAddsSince(t *testing.T) {
	t.Parallel()
	headers := make(chan http.Header, 100)
	c := newMockClient(t, time.Minute, func(_ http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		_, _ = io.ReadAll(r.Body)
		<-r.Context().Done() // as a frozen node does
	}, func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		respondReceipt(w, r)
	})
	receipt, err := c.Post(t.Context(), PostOptions{}, []byte("x"))
	testutil.RequireNoError(t, err)
	first := <-headers
	second := <-headers
	key := first.Get(httpapi.KeyHeader)
	if receipt.Index != 6 || key == "" || second.Get(httpapi.KeyHeader) != key || second.Get(httpapi.SinceHeader) != "5" {
		t.Errorf("got %+v with the headers %v and %v", receipt, first, second)
	}
}

func TestCall_OutcomeCoversEveryAttempt(t *testing.T) {
	for expected, first := range map[httpapi.Outcome]http.HandlerFunc{httpapi.Unknown: abortConnection, httpapi.NotSent: respondNoView} {
		sent, err := newMockClient(t, oneRound, first, respondNoView).SendLines(t.Context(), strings.NewReader("a"), nil, nil)
		apiError := testutil.RequireErrorAs[*httpapi.Error](t, err)
		if apiError.Outcome != expected || apiError.Code != httpapi.NoView || (sent.InDoubt == 1) != (expected == httpapi.Unknown) {
			t.Errorf("got %+v and %+v, expected the outcome %s", sent, *apiError, expected)
		}
	}
}

func TestCall_ResendByTheTransportMakesTheOutcomeUnknown(t *testing.T) {
	var requestCount atomic.Int32
	c := newMockClient(t, oneRound, func(w http.ResponseWriter, r *http.Request) {
		if requestCount.Add(1) == 1 {
			abortConnection(w, r)
		}
		respondNoView(w, r)
	})
	_, err := c.Post(t.Context(), PostOptions{}, []byte("a"))
	testutil.AssertEqual(t, "the outcome", testutil.RequireErrorAs[*httpapi.Error](t, err).Outcome, httpapi.Unknown)
}

func TestFailOver_ContinuesPastARejection(t *testing.T) {
	request := Request{Method: http.MethodPost, Path: "/"}
	for _, reject := range []http.HandlerFunc{respondUnauthorized, respondAsProxy(403), respondAsProxy(404), respondAsProxy(429)} {
		_, err := newMockClient(t, oneRound, reject, respondReceipt).Call[httpapi.Receipt](t.Context(), request)
		testutil.AssertNoError(t, err)
		_, err = newMockClient(t, oneRound, reject, respondReceipt).Try[httpapi.Receipt](t.Context(), request)
		testutil.AssertNoError(t, err)

		// A lease's holder retries only on 503, so a rejection must not hide it.
		_, err = newMockClient(t, oneRound, reject, respondNoView).Try[httpapi.Receipt](t.Context(), request)
		testutil.AssertEqual(t, "the status", testutil.RequireErrorAs[*httpapi.Error](t, err).Status, 503)
	}
}

func TestFailOver_StopsAtOnceWhenEveryServerRejects(t *testing.T) {
	var requestCount atomic.Int32
	reject := func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		respondUnauthorized(w, r)
	}
	_, err := newMockClient(t, time.Minute, reject, reject).Post(t.Context(), PostOptions{}, nil)
	testutil.AssertEqual(t, "the code", testutil.RequireErrorAs[*httpapi.Error](t, err).Code, httpapi.Unauthorized)
	testutil.AssertEqual(t, "the number of requests", requestCount.Load(), 2)
}

func TestTry_StopsAtAnUnknownOutcomeAndThenStartsAtTheNextServer(t *testing.T) {
	c := newMockClient(t, time.Minute, abortConnection, respondReceipt)
	request := Request{Method: http.MethodPost, Path: "/"}
	_, err := c.Try[httpapi.Receipt](t.Context(), request)
	testutil.AssertEqual(t, "the outcome", testutil.RequireErrorAs[*httpapi.Error](t, err).Outcome, httpapi.Unknown)
	_, err = c.Try[httpapi.Receipt](t.Context(), request)
	testutil.AssertNoError(t, err)
}

func TestSend_RefusesAKeyThatAHeaderCannotCarry(t *testing.T) {
	_, err := newMockClient(t, oneRound, respondReceipt).Post(t.Context(), PostOptions{Key: "a\nb"}, nil)
	_ = testutil.RequireErrorAs[ConfigError](t, err)
}

func TestSendLines_StopsAtALineThatIsTooLong(t *testing.T) {
	var mu sync.Mutex
	var bodySizes []int64
	c := newMockClient(t, time.Minute, func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		mu.Lock()
		defer mu.Unlock()
		bodySizes = append(bodySizes, size)
		respondReceipt(w, r)
	})
	longest := strings.Repeat("x", tomcast.MaxPayload)
	sent, err := c.SendLines(t.Context(), strings.NewReader("abc\n"+longest+"\r\n\n"+longest+"x\nnever\n"), nil, nil)
	testutil.AssertContains(t, err, "line 4")
	testutil.AssertEqual(t, "the count", sent.Count, 3)
	testutil.AssertEqual(t, "the body sizes", bodySizes, []int{3, tomcast.MaxPayload, 0})
}

func TestSendBatch_IsNotSplitAfterAnUnknownOutcome(t *testing.T) {
	s := Producer{client: newMockClient(t, oneRound, abortConnection, respondAsProxy(413)), maxBodyBytes: 1 << 20}
	err := s.sendBatch(t.Context(), batch{data: []byte("ab"), sizes: []int{1, 1}}, new(batchResult))
	testutil.AssertEqual(t, "the outcome", testutil.RequireErrorAs[*httpapi.Error](t, err).Outcome, httpapi.Unknown)
	testutil.AssertEqual(t, "the messages with an unknown outcome", s.sent.InDoubt, 2)
}

type bufferSink struct{ bytes.Buffer }

func (s *bufferSink) Flush() error { return nil }

func (s *bufferSink) Message(line httpapi.Line) error {
	payload, err := line.AppendPayload(nil)
	s.Write(payload)
	return err
}

func formatLine(index int, message string) string {
	return fmt.Sprintf(`{"index":%d,"timestamp":"1.1","data":"%s"}`+"\n", index, base64.StdEncoding.EncodeToString([]byte(message)))
}

func TestTail_ResumesAfterItsLastCompleteLine(t *testing.T) {
	var sink bufferSink
	err := newMockClient(t, time.Minute,
		respondStream("after=0", formatLine(1, "a")+"\n"+formatLine(3, "b")[:30], abortConnection),
		respondStream("after=1&follow=true&stale=false&heartbeat=true&end=true&group=g",
			formatLine(3, "b")+`{"error":{"code":"dropped","resume":9}}`+"\n", abortConnection),
	).Tail(t.Context(), TailOptions{Follow: true}, &sink)
	apiError := testutil.RequireErrorAs[*httpapi.Error](t, err)
	if sink.String() != "ab" || apiError.Code != httpapi.Dropped || *apiError.Resume != 9 {
		t.Errorf("read %q, then %+v", sink.String(), *apiError)
	}
}

// A proxy that speaks HTTP/1.0 to the node ends its own response normally when the node dies.
func TestTail_ResumesAStreamThatEndsWithoutItsEndLine(t *testing.T) {
	var sink bufferSink
	err := newMockClient(t, time.Minute,
		respondStream("after=0", formatLine(1, "a"), endResponse),
		respondStream("after=1", formatLine(2, "b")+httpapi.EndLine, endResponse),
	).Tail(t.Context(), TailOptions{}, &sink)
	testutil.AssertNoError(t, err)
	testutil.AssertEqual(t, "the messages", sink.String(), "ab")
}

func TestSaveBackup_TruncatedBackupLeavesNoFile(t *testing.T) {
	directory := t.TempDir()
	footerOfLongerBackup := string(httpapi.AppendBackupFooter(nil, 100, 7))
	c := newMockClient(t, oneRound,
		respondStream("", "aborted", abortConnection),
		respondStream("", "short", endResponse),
		respondStream("", "data"+footerOfLongerBackup, endResponse))
	_, err := c.SaveBackup(t.Context(), filepath.Join(directory, "backup"), io.Discard)
	files, _ := os.ReadDir(directory)
	if err == nil || len(files) > 0 {
		t.Errorf("the error is %v and the files are %v, expected an error and no file", err, files)
	}
}

func TestStreamBackup_FailsOverOnlyBeforeFirstByte(t *testing.T) {
	complete := respondStream("", "data"+string(httpapi.AppendBackupFooter(nil, 4, 7)), endResponse)
	var output strings.Builder
	saved, err := newMockClient(t, oneRound, respondNoView, complete).StreamBackup(t.Context(), &output)
	testutil.AssertNoError(t, err)
	testutil.AssertEqual(t, "the output and its index", []any{output.String(), saved.Index}, "[data 7]")

	output.Reset()
	truncated := respondStream("", strings.Repeat("x", httpapi.BackupFooterBytes+3), endResponse)
	_, err = newMockClient(t, oneRound, truncated, complete).StreamBackup(t.Context(), &output)
	testutil.AssertErrorIs(t, err, errBackupTruncated)
	testutil.AssertEqual(t, "the output", output.String(), "xxx")
}

func TestNew_ParsesServerAddresses(t *testing.T) {
	for address, expected := range map[string]string{
		"localhost:8001": "http://localhost:8001", "[::1]:1/admin/": "http://[::1]:1/admin", "alpha:8001": "https://alpha:8001",
		"https://alpha": "https://alpha", "http://alpha:8001": "", "alpha": "", ":8001": "", "ftp://alpha:1": "", ",": "",
	} {
		c, err := New(Config{Servers: []string{address}, Token: "0123456789abcdef", Timeout: time.Second})
		if expected == "" && !errors.As(err, new(ConfigError)) || expected != "" && (err != nil || c.servers[0] != expected) {
			t.Errorf("%q gave %+v (%v), expected %q", address, c, err, expected)
		}
	}
}
