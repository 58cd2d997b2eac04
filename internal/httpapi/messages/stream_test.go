package messages

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

func TestStream_RefusesInvalidParameters(t *testing.T) {
	s := startDefaultNode(t)
	for _, query := range []string{"after=-1", "after=", "after=1&after=2", "folow=true", "stale=yes", "limit=0x10"} {
		s.requireError(s.get("/v1/messages?"+query), 400, httpapi.BadRequest)
	}
	s.requireError(s.get("/v1/messages?group=0123"), 409, httpapi.GroupChanged)
}

func TestStream_EndLineIsSentOnlyOnRequest(t *testing.T) {
	s := startDefaultNode(t)
	s.AssertEqual("the empty log", s.requireResponse(s.get("/v1/messages?end=true"), 200), httpapi.EndLine)
	s.postMessages("a", "b")
	s.requireMessages("", "a", "b")
	for _, query := range []string{"limit=5", "limit=1&follow=true"} {
		plain := s.requireResponse(s.get("/v1/messages?"+query), 200)
		s.AssertEqual(query, s.requireResponse(s.get("/v1/messages?end=true&"+query), 200), plain+httpapi.EndLine)
	}
}

func TestHead_ReturnsOnlyHeadersAndFreesTheConnection(t *testing.T) {
	s := startDefaultNode(t)
	s.postMessages("a")
	for _, path := range []string{"/v1/messages?follow=true", "/v1/backup"} {
		responses := bufio.NewReader(s.sendRaw("HEAD %s HTTP/1.1\r\nHost: localhost\r\n\r\nGET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", path))
		for _, method := range []string{"HEAD", "GET"} {
			response, err := http.ReadResponse(responses, &http.Request{Method: method})
			s.RequireNoError(err)
			s.AssertEqual("the status of "+method, response.StatusCode, 200)
		}
	}
}

func TestStream_OutsideAViewNeedsStale(t *testing.T) {
	t.Parallel()
	peers := map[clock.ProcessID]string{1: "127.0.0.1:0", 2: testutil.ReserveAddress(t)}
	s := startServer(t, tomcast.Config{ID: 1, Peers: peers}, openPlainNode)
	s.requireResponse(s.post("/v1/messages", "x"), 503, `"outcome":"not_sent"`)
	s.requireResponse(s.get("/v1/messages"), 503, `"code":"no_view"`, "stale=true", "tail --stale")
	s.requireError(s.get("/v1/messages?stale=true&group=0123"), 503, httpapi.NoView)
	s.requireError(s.get("/readyz"), 503, httpapi.NoView)
	s.requireResponse(s.get("/healthz"), 200)
	s.requireMessages("?stale=true")
}

func TestStream_ObserverServesItsOwnCopy(t *testing.T) {
	peers := map[clock.ProcessID]string{1: testutil.ReserveAddress(t)}
	startServer(t, tomcast.Config{ID: 1, Peers: peers}, openPlainNode).postMessages("a")
	observer := startServer(t, tomcast.Config{ID: 2, Peers: peers, Listen: "127.0.0.1:0", Observer: true}, openPlainNode)
	observer.requireMessages("?follow=true&limit=1", "a")
	observer.requireMessages("", "a")
}

// Followers join at different times, so they get pages from both the feed and the loader.
func TestStream_ConcurrentFollowersGetEveryMessageOnce(t *testing.T) {
	s := startDefaultNode(t)
	const messageCount = 60
	makeMessage := func(index int) []byte {
		if index%20 == 0 {
			return bytes.Repeat([]byte{byte(index)}, streamBufferBytes) // sent in fragments
		}
		return bytes.Repeat([]byte{byte(index)}, index)
	}
	var followers sync.WaitGroup
	for index := 1; index <= messageCount; index++ {
		after := index * 7 % messageCount // ahead of the log for some
		if index%6 == 0 {
			decoder := json.NewDecoder(s.get(fmt.Sprintf("/v1/messages?follow=true&after=%d", after)).Body)
			followers.Go(func() {
				for expected := after + 1; expected <= messageCount; expected++ {
					var line streamLine
					err := decoder.Decode(&line)
					if err != nil || line.Index != uint64(expected) || !bytes.Equal(line.Data, makeMessage(expected)) {
						t.Errorf("read index %d with %d bytes (%v), expected index %d", line.Index, len(line.Data), err, expected)
						return
					}
				}
			})
		}
		s.postMessages(string(makeMessage(index)))
	}
	followers.Wait()
}

func TestPageCache_StaysWithinItsBudgetAndReloads(t *testing.T) {
	s := startDefaultNode(t)
	const messageCount, budget = 6, 3 * pageBytes
	for index := 1; index <= messageCount; index++ {
		s.postMessages(strings.Repeat(fmt.Sprint(index), pageBytes))
	}
	cache := newPageCache(replicatedLog{node: s.node, state: logstate.New(0, 0)}, budget)
	cache.addStream()
	for step := range 2 * messageCount {
		after := uint64(step % messageCount)
		records, data, err := cache.getRecords(t.Context(), after, messageCount)
		s.RequireNoError(err)
		s.AssertEqual("the first byte", string(data[records[0].start]), after+1)
		if cache.usedBytes > budget {
			t.Fatalf("the cache uses %d bytes, expected at most %d", cache.usedBytes, budget)
		}
	}
	cache.removeStream()
	s.AssertEqual("the pages kept without streams", len(cache.pages), 0)
}

func TestStream_SendsHeartbeatsBetweenHiddenCommands(t *testing.T) {
	s := startDefaultNode(t)
	lines := bufio.NewReader(s.get("/v1/messages?follow=true&heartbeat=true").Body)
	received := make(chan string, 1)
	go func() {
		first, _ := lines.ReadString('\n')
		second, _ := lines.ReadString('\n')
		received <- first + second
	}()
	s.WaitUntil("two lines arrive", func() bool {
		_, err := s.node.Multicast(t.Context(), []byte(logstate.CommandPrefix))
		s.RequireNoError(err)
		return len(received) > 0
	})
	s.AssertEqual("the lines", <-received, "\n\n")
}

func TestStream_SnapshotsDropNothingWithoutRetain(t *testing.T) {
	s := startDefaultNode(t)
	expected := strings.Fields("a b c d e f")
	for _, message := range expected {
		s.postMessages(message)
		s.RequireNoError(s.node.Checkpoint(t.Context()))
	}
	s.requireMessages("", expected...)
}

func TestStream_ReportsAnIndexThatARecoveryLost(t *testing.T) {
	s := startDefaultNode(t)
	s.postMessages("kept")
	backup := s.get("/v1/backup").Body
	s = startSingleNode(t, tomcast.Config{}, func(host *server.Host) (*tomcast.Node, error) {
		_, err := tomcast.Restore(host.Config.Dir, 0, backup)
		testutil.RequireNoError(t, err)
		_, err = tomcast.Recover(host.Config.Dir)
		testutil.RequireNoError(t, err)
		return tomcast.Open(host.Config)
	})
	s.requireMessages("", "kept") // and it ends, though the last index is no message's
	s.requireError(s.get("/v1/messages?after=2"), 410, httpapi.Lost)

	follower := json.NewDecoder(s.get("/v1/messages?follow=true&after=1").Body)
	s.postMessages("new")
	var line streamLine
	s.RequireNoError(follower.Decode(&line))
	s.AssertEqual("the followed message", string(line.Data), "new")
	// The follower keeps the cache populated, now with a page that spans the lost indexes.
	s.requireMessages("", "kept", "new")
	s.requireError(s.get("/v1/messages?after=2"), 410, httpapi.Lost)
	s.requireError(s.get("/v1/messages?after=2&follow=true"), 410, httpapi.Lost)

	s.postTo("topic=a", "newest")
	s.requireError(s.get("/v1/messages?after=2&topic=a"), 410, httpapi.Lost)
	s.requireMessages("?topic=a&after=1", "newest")
	s.requireMessages("?last=3", "kept", "new", "newest")
}

func TestStream_EndsWithItsResumeIndexWhenTheNodeStops(t *testing.T) {
	s := startDefaultNode(t)
	decoder := json.NewDecoder(s.get("/v1/messages?follow=true&end=true").Body)
	s.postMessages("a")
	var first, last streamLine
	s.RequireNoError(decoder.Decode(&first))
	s.RequireNoError(s.service.Close())
	s.RequireNoError(decoder.Decode(&last))
	if first.Index != 1 || last.Error.Code != httpapi.Stopping || *last.Error.Resume != 1 || decoder.More() {
		t.Errorf("the stream was %+v, then %+v", first, last.Error)
	}
}

func TestStream_StalledClientIsNeverGivenAGap(t *testing.T) {
	s := startSingleNode(t, tomcast.Config{Retain: 1 << 20}, openPlainNode)
	stalled := bufio.NewReader(s.get("/v1/messages?follow=true").Body)
	message := string(make([]byte, tomcast.MaxPayload))
	for range maxCacheBytes/tomcast.MaxPayload + 2 {
		s.postMessages(message)
	}
	s.WaitUntil("compaction drops four messages", func() bool {
		s.RequireNoError(s.node.Checkpoint(t.Context()))
		return s.node.Status().Dropped >= 4
	})
	s.requireResponse(s.get("/v1/messages"), 410, `"code":"dropped"`, `"resume":`)

	for expectedIndex := uint64(1); ; expectedIndex++ {
		text, err := stalled.ReadBytes('\n')
		if err != nil {
			s.RequireErrorIs(err, io.ErrUnexpectedEOF) // the message that it was in has been dropped
			return
		}
		line, isMessage := httpapi.ParseLine(text)
		if !isMessage {
			s.RequireContains(string(text), `{"error":{"code":"dropped"`, `"resume":`)
			return
		}
		if line.Index != expectedIndex {
			t.Fatalf("read index %d, expected %d", line.Index, expectedIndex)
		}
	}
}
