package messages

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// startGroup returns one node of a durable group of three, all in this process.
func startGroup(b *testing.B) (s *testServer) {
	peers := map[clock.ProcessID]string{1: testutil.ReserveAddress(b), 2: testutil.ReserveAddress(b), 3: testutil.ReserveAddress(b)}
	for id := clock.ProcessID(3); id > 0; id-- {
		s = startServer(b, tomcast.Config{ID: id, Peers: peers}, openPlainNode)
	}
	s.RequireNoError(s.node.WaitReady(b.Context()))
	return s
}

var smallMessage = strings.Repeat("x", 100)

// BenchmarkPost sends messages of 100 bytes. "empty" is the same client against
// a handler that only reads the body and writes a fixed receipt.
func BenchmarkPost(b *testing.B) {
	for _, clients := range []int{1, 64, 256} {
		run := func(name string, body func(*testing.B)) { b.Run(fmt.Sprintf("clients=%d/%s", clients, name), body) }
		run("empty", func(b *testing.B) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				_, _ = io.WriteString(w, `{"index":7,"timestamp":"3.1"}`)
			}))
			defer server.Close()
			postAll(b, server.URL, clients, 1, false)
		})
		run("single", func(b *testing.B) { postAll(b, "http://"+startGroup(b).service.Addr+"/v1/messages", clients, 1, false) })
		run("keyed", func(b *testing.B) { postAll(b, "http://"+startGroup(b).service.Addr+"/v1/messages", clients, 1, true) })
		run("batch=100", func(b *testing.B) {
			postAll(b, "http://"+startGroup(b).service.Addr+"/v1/batches", clients, 100, false)
		})
	}
}

func postAll(b *testing.B, url string, clients, lines int, keyed bool) {
	transport := &http.Transport{MaxIdleConnsPerHost: clients}
	defer transport.CloseIdleConnections()
	body := smallMessage + strings.Repeat("\n"+smallMessage, lines-1)
	var next atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range clients {
		wg.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				request, _ := http.NewRequest("POST", url, strings.NewReader(body))
				if keyed {
					request.Header.Set(httpapi.KeyHeader, strconv.FormatInt(n, 10))
				}
				response, err := transport.RoundTrip(request)
				if err != nil || response.StatusCode != http.StatusOK {
					b.Error(response, err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		})
	}
	wg.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "posts/s")
	b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "msgs/s")
}

// BenchmarkStream reads 500,000 messages of 100 bytes from disk. "library" is
// the underlying tomcast.Reader, and "empty" a handler that writes the finished text.
func BenchmarkStream(b *testing.B) {
	const batches, lines = 50, 10_000
	s := startDefaultNode(b)
	for range batches {
		s.requireResponse(s.post("/v1/batches", strings.Repeat(smallMessage+"\n", lines)), 200, "index")
	}
	text, err := io.ReadAll(s.get("/v1/messages").Body)
	testutil.RequireNoError(b, err)
	fixedResponse := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(text) }))
	defer fixedResponse.Close()
	countLinesAt := func(url string) func() int {
		return func() (n int) {
			response, err := s.client.Get(url)
			testutil.RequireNoError(b, err)
			defer response.Body.Close()
			scanner := bufio.NewScanner(response.Body)
			for scanner.Buffer(make([]byte, 256<<10), 0); scanner.Scan() && bytes.HasPrefix(scanner.Bytes(), []byte(`{"index"`)); {
				n++
			}
			return n
		}
	}
	run := func(name string, read func() int) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if n := read(); n != batches*lines {
					b.Fatalf("read %d messages", n)
				}
			}
			b.ReportMetric(float64(b.N*batches*lines)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
	run("library", func() (n int) {
		for reader := s.node.History(0); ; n++ {
			if _, err := reader.Next(); err != nil {
				return n
			}
		}
	})
	run("empty", countLinesAt(fixedResponse.URL))
	run("http", countLinesAt("http://"+s.service.Addr+"/v1/messages"))
}

// BenchmarkBulk sends batches of 2 MiB one after another, as `tomcast send` does.
func BenchmarkBulk(b *testing.B) {
	const lines, size = 128, 16 << 10
	payloads := slices.Repeat([][]byte{make([]byte, size)}, lines)
	body := strings.Repeat(base64.StdEncoding.EncodeToString(payloads[0])+"\n", lines)
	run := func(name string, send func(*testServer)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(lines * size)
			s := startGroup(b)
			for b.Loop() {
				send(s)
			}
		})
	}
	run("library", func(s *testServer) {
		_, err := s.node.MulticastBatch(s.Context(), tomcast.Key{}, payloads...)
		s.RequireNoError(err)
	})
	run("http", func(s *testServer) { s.requireResponse(s.post("/v1/batches?encoding=base64", body), 200, "index") })
}
