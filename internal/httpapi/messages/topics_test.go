package messages

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi/locknode"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// postTo posts a message with a query, and returns its index.
func (s *testServer) postTo(query, message string, headers ...string) uint64 {
	s.Helper()
	var receipt httpapi.Receipt
	s.RequireNoError(json.Unmarshal([]byte(s.requireResponse(s.post("/v1/messages?"+query, message, headers...), 200)), &receipt))
	return receipt.Index
}

// dropHistory posts until retention has dropped index.
func (s *testServer) dropHistory(index uint64) {
	s.WaitUntil("retention drops the index", func() bool {
		s.postMessages(strings.Repeat("x", 32<<10))
		s.RequireNoError(s.node.Checkpoint(s.Context()))
		return s.node.Status().Dropped >= index
	})
}

func TestTopics_ShareOneOrder(t *testing.T) {
	s := startDefaultNode(t)
	s.postTo("topic=a", "a1")
	s.postMessages("plain")
	s.postTo("topic=a&topic=b&topic=a", "both")
	s.requireResponse(s.post("/v1/batches?topic=b", "b1\n\xfftomcast\x01"), 200, `"index":4`, `"count":2`)

	s.requireMessages("", "a1", "plain", "both", "b1", "\xfftomcast\x01")
	s.requireMessages("?topic=a", "a1", "both")
	s.requireMessages("?topic=b&topic=a&limit=3", "a1", "both", "b1")
	s.requireMessages("?topic=b&after=4", "\xfftomcast\x01")
	s.requireMessages("?topic=c")
	s.requireResponse(s.get("/v1/messages?after=2&limit=1"), 200, `"sender":1,"topics":["a","b"],"data":"Ym90aA=="}`)
	s.AssertEqual("topics on a plain line", strings.Contains(s.requireResponse(s.get("/v1/messages?after=1&limit=1"), 200), "topics"), false)
}

func TestTopics_InvalidRequestAppendsNothing(t *testing.T) {
	s := startDefaultNode(t)
	tooMany := ""
	for n := range httpapi.MaxTopicsPerMessage + 1 {
		tooMany += fmt.Sprintf("&topic=t%d", n)
	}
	for _, query := range []string{
		"topic=", "topic=a,b", "topic=a%20b", "topic=a/b", "topic=..", "topic=%C3%A9", "topic=a%0A", "topic=" + strings.Repeat("x", 256), tooMany[1:],
		"if_last_index=0", "topic=a&topic=b&if_last_index=0", "topic=a&if_last_index=-1", "topic=a&if_last_index=", "topics=a",
	} {
		s.requireError(s.post("/v1/messages?"+query, "x"), 400, httpapi.BadRequest)
		s.requireError(s.post("/v1/batches?"+query, "x"), 400, httpapi.BadRequest)
	}
	s.requireError(s.post("/v1/batches?topic="+strings.Repeat("x", 255), strings.Repeat("\n", tomcast.MaxBatch)), 413, httpapi.TooLarge)
	for _, path := range []string{"/v1/messages?topic=a,b", "/v1/topics/a%2Fb", "/v1/topics?limit=0", "/v1/topics?limit=1001", "/v1/topics?stale=x"} {
		s.requireError(s.get(path), 400, httpapi.BadRequest)
	}
	s.requireError(s.request("DELETE", "/v1/topics/a%20b", nil), 400, httpapi.BadRequest)
	s.AssertEqual("the last index", s.node.Status().Index, 0)
}

func TestTopics_AreListedInPagesAndForgotten(t *testing.T) {
	s := startServerWithApp(t, makeSingleNodeConfig(tomcast.Config{}), newApp(openPlainNode, 3))
	s.RequireNoError(s.node.WaitReady(s.WaitContext()))
	s.requireResponse(s.get("/v1/topics"), 200, `{"topics":[]}`)
	s.postTo("topic=b.2&topic=a", "1")
	s.requireError(s.post("/v1/messages?topic=a&topic=b.1&topic=c", "rejected"), 409, httpapi.TopicsFull)
	s.postTo("topic=b.1", "3")
	s.postTo("topic=a", "4")
	s.requireResponse(s.get("/v1/topics?limit=2"), 200, `{"topics":[{"name":"a","last_index":4},{"name":"b.1","last_index":3}],"next":"b.1"}`)
	s.requireResponse(s.get("/v1/topics?limit=2&after=b.1"), 200, `{"topics":[{"name":"b.2","last_index":1}]}`)
	s.requireResponse(s.get("/v1/topics?prefix=a"), 200, `{"topics":[{"name":"a","last_index":4}]}`)
	s.requireResponse(s.get("/metrics"), 200, `tomcast_topics{node="1"} 3`)

	s.requireResponse(s.request("DELETE", "/v1/topics/a", nil), 200)
	s.requireResponse(s.get("/v1/topics/a"), 200, `{"name":"a","last_index":0}`)
	s.postTo("topic=c", "6")
	s.requireMessages("", "1", "3", "4", "6")
	s.requireMessages("?topic=a", "1", "4")
}

func TestConditionalAppend_HasOneWinner(t *testing.T) {
	s := startDefaultNode(t)
	var writers sync.WaitGroup
	var winnerCount atomic.Int32
	for range 16 {
		writers.Go(func() {
			response, err := s.client.Post("http://"+s.service.Addr+"/v1/batches?topic=a&if_last_index=0", "", strings.NewReader("x\ny"))
			if err != nil {
				t.Error(err)
				return
			}
			defer response.Body.Close()
			if response.StatusCode == 200 {
				winnerCount.Add(1)
			}
		})
	}
	writers.Wait()
	s.AssertEqual("the number of winners", winnerCount.Load(), 1)
	s.requireResponse(s.post("/v1/messages?topic=a&if_last_index=1", "no"), 412, `"code":"condition_failed"`, `"outcome":"not_sent"`, `"last_index":2`)
	s.requireResponse(s.post("/v1/messages?topic=b&if_last_index=2", "no"), 412, `"last_index":0`)
	s.postTo("topic=a&if_last_index=2", "z")
	s.requireMessages("", "x", "y", "z")
	s.requireMessages("?topic=a&last=2", "y", "z")
}

// Node 2 starts empty after the log is dropped, so it has only what a snapshot carries.
func TestConditionalAppend_HoldsThroughRetentionRestartAndSnapshotTransfer(t *testing.T) {
	t.Parallel()
	peers := map[clock.ProcessID]string{1: testutil.ReserveAddress(t)}
	config := tomcast.Config{ID: 1, Peers: peers, Dir: t.TempDir(), Retain: 64 << 10}
	s := startServer(t, config, locknode.App)
	s.RequireNoError(s.node.WaitReady(s.WaitContext()))
	requireFirstAnswers := func(s *testServer) {
		t.Helper()
		s.AssertEqual("the winner's index", s.postTo("topic=a&if_last_index=0", "won", httpapi.KeyHeader, "winner"), 1)
		s.requireResponse(s.post("/v1/messages?topic=a&if_last_index=0", "lost", httpapi.KeyHeader, "loser"), 412, `"last_index":1`)
		s.requireError(s.post("/v1/messages?topic=a&if_last_index=1", "lost", httpapi.KeyHeader, "loser"), 422, httpapi.KeyConflict)
	}
	requireFirstAnswers(s)
	lastIndex := s.postTo("topic=a&if_last_index=1", "later")
	s.dropHistory(lastIndex)
	s.WaitUntil("the state is pruned", func() bool { return s.getState().PrunedIndex() >= lastIndex })
	s.dropHistory(s.node.Status().Index)
	requireFirstAnswers(s)

	s.RequireNoError(s.service.Close())
	s = startServer(t, config, locknode.App)
	s.RequireNoError(s.node.WaitReady(s.WaitContext()))
	requireFirstAnswers(s)

	joined := startServer(t, tomcast.Config{ID: 2, Peers: peers, NonVoter: true}, locknode.App)
	s.RequireNoError(joined.node.WaitReady(s.WaitContext()))
	requireFirstAnswers(joined)
	joined.requireResponse(joined.post("/v1/messages?topic=a&if_last_index=0", "no"), 412, fmt.Sprintf(`"last_index":%d`, lastIndex))
	joined.postTo(fmt.Sprint("topic=a&if_last_index=", lastIndex), "newest")
	s.requireMessages(fmt.Sprint("?topic=a&after=", s.node.Status().Dropped), "newest")
}

func TestTopics_ReaderIsDroppedOnlyIfItMissedAMessage(t *testing.T) {
	s := startSingleNode(t, tomcast.Config{Retain: 64 << 10}, openPlainNode)
	s.postTo("topic=quiet&topic=busy", "1")
	s.postTo("topic=busy", "2")
	s.dropHistory(5)
	s.postTo("topic=new", "3")
	s.requireMessages("?topic=quiet&after=1")
	s.requireMessages("?topic=new", "3")
	s.requireError(s.get("/v1/messages?topic=quiet"), 410, httpapi.Dropped)
	s.requireError(s.get("/v1/messages?topic=busy&after=1"), 410, httpapi.Dropped)
	s.requireResponse(s.request("DELETE", "/v1/topics/busy", nil), 200)
	s.requireError(s.get("/v1/messages?topic=busy&after=1"), 410, httpapi.Dropped)
}

func TestTopics_RareTopicLoadsOnlyItsOwnMessages(t *testing.T) {
	s := startDefaultNode(t)
	for range 3 {
		s.requireResponse(s.post("/v1/batches?topic=common", strings.Repeat("\n", 2000)), 200)
		s.postTo("topic=rare", "r")
	}
	cache := newPageCache(replicatedLog{node: s.node, state: s.getState()}, maxCacheBytes)
	c := newCursor(cache, []string{"rare"})
	indexes, err := c.collectMatches(t.Context(), 0, s.node.AppliedIndex())
	s.RequireNoError(err)
	s.AssertEqual("the indexes", indexes, "[2001 4002 6003]")
	for _, p := range cache.pages {
		s.AssertEqual("the records in a page", len(p.records), 1)
	}
}

func TestStream_StartsNowOrAtTheLastMessages(t *testing.T) {
	s := startDefaultNode(t)
	s.requireMessages("?last=3")
	s.postTo("topic=a", "1")
	s.postMessages("2")
	commands := make([][]byte, backwardWindow+1)
	for i := range commands {
		commands[i] = []byte(logstate.CommandPrefix)
	}
	_, err := s.node.MulticastBatch(t.Context(), tomcast.Key{}, commands...)
	s.RequireNoError(err)
	lastIndex := s.postTo("topic=a", "3")

	s.requireMessages("?last=0")
	s.requireMessages("?last=2", "2", "3")
	s.requireMessages("?last=2&topic=a", "1", "3")
	s.requireMessages("?last=18446744073709551615", "1", "2", "3")
	s.requireError(s.get("/v1/messages?last=1&after=1"), 400, httpapi.BadRequest)
	fromNow := s.get("/v1/messages?after=now&follow=true&limit=1&encoding=text")
	s.AssertEqual(httpapi.AfterHeader, fromNow.Header.Get(httpapi.AfterHeader), lastIndex)
	s.postMessages("4")
	s.requireResponse(fromNow, 200, `"text":"4"`)
}

func TestStream_StartsAtATime(t *testing.T) {
	s := startDefaultNode(t)
	var line struct{ Time time.Time }
	s.postTo("topic=a", "1")
	s.RequireNoError(json.NewDecoder(s.get("/v1/messages").Body).Decode(&line))
	s.WaitUntil("group time advances", func() bool { return s.node.GroupTime().Sub(line.Time) > time.Millisecond })
	s.postMessages("2")
	s.postTo("topic=a", "3")
	formatSince := func(offset time.Duration) string { return "?since=" + line.Time.Add(offset).Format(time.RFC3339Nano) }

	s.requireMessages(formatSince(0), "1", "2", "3")
	s.requireMessages(formatSince(time.Nanosecond), "2", "3")
	s.requireMessages(formatSince(time.Microsecond)+"&topic=a", "3")
	s.requireMessages(formatSince(time.Hour) + "&after=0")
	s.requireMessages("?since=1900-01-01T00:00:00Z", "1", "2", "3")
	s.requireError(s.get("/v1/messages?since=yesterday"), 400, httpapi.BadRequest)
}

func TestRetainAge_DropsMessagesAndKeepsLastIndexes(t *testing.T) {
	t.Parallel()
	s := startSingleNode(t, tomcast.Config{RetainAge: time.Second}, openPlainNode)
	s.postTo("topic=a", "old")
	s.WaitUntil("the message is dropped", func() bool { return s.node.Status().Dropped >= 1 })
	s.requireError(s.get("/v1/messages?since=2000-01-01T00:00:00Z"), 410, httpapi.Dropped)
	s.requireMessages("?last=5&topic=a")
	s.postTo("topic=a&if_last_index=1", "new")
}

func TestPost_ValidatesTheKeyTTL(t *testing.T) {
	s := startDefaultNode(t)
	for _, ttl := range []string{"", "0s", "-1m", "60", "25h"} {
		s.requireError(s.post("/v1/messages", "x", httpapi.KeyHeader, "k", httpapi.TTLHeader, ttl), 400, httpapi.BadRequest)
	}
	s.requireError(s.post("/v1/messages", "x", httpapi.TTLHeader, "1h"), 400, httpapi.BadRequest)
	for range 2 {
		s.AssertEqual("the index", s.postTo("topic=a", "x", httpapi.KeyHeader, "k", httpapi.TTLHeader, "24h"), 1)
	}
}
