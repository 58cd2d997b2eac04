package client_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi/locknode"
	"github.com/tomcast/tomcast/internal/httpapi/messages"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/client"
)

// startService starts what "tomcast node" runs, as a group of one.
func startService() (*server.Service, error) {
	config := tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "127.0.0.1:0"}, InMemory: true}
	return server.Start(server.Settings{Node: config, Addr: "127.0.0.1:0"}, zap.NewNop(), messages.App(locknode.App))
}

type fixture struct {
	testutil.Checker
	*client.Client
	address string
}

func newFixture(t *testing.T) *fixture {
	service, err := startService()
	f := &fixture{Checker: testutil.Checker{TB: t}}
	f.RequireNoError(err)
	t.Cleanup(func() { f.AssertNoError(service.Close()) })
	f.address = service.Addr
	f.Client = f.newClient(f.address)
	return f
}

func (f *fixture) newClient(servers ...string) *client.Client {
	c, err := client.New(client.Config{Servers: servers, Timeout: testutil.WaitTimeout})
	f.RequireNoError(err)
	f.Cleanup(c.Close)
	return c
}

// startProxy returns the address of a server whose handle may pass a request on to the node.
func (f *fixture) startProxy(handle func(w http.ResponseWriter, r *http.Request, node http.Handler)) string {
	node := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: f.address}) }}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, node) }))
	f.Cleanup(proxy.Close)
	return proxy.URL
}

func (f *fixture) readPayloads(c *client.Client, options client.ReadOptions) (payloads []string) {
	for message, err := range c.Read(f.WaitContext(), options) {
		f.RequireNoError(err)
		payloads = append(payloads, string(message.Payload))
	}
	return payloads
}

func TestSend_LostResponseGetsTheFirstAnswer(t *testing.T) {
	f := newFixture(t)
	lossy := f.startProxy(func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		if r.Method == http.MethodPost {
			node.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		node.ServeHTTP(w, r)
	})
	options := client.SendOptions{Topics: []string{"a"}, IfLastIndex: new(uint64(0))}
	index, err := f.newClient(lossy, f.address).SendBatch(t.Context(), [][]byte{[]byte("x\n"), nil}, options)
	f.RequireNoError(err)
	f.AssertEqual("the index", index, 1)

	_, err = f.newClient(lossy, f.address).Send(t.Context(), []byte("late"), options)
	failure := testutil.RequireErrorAs[*client.Error](t, err)
	f.AssertEqual("the failure", []any{failure.Code, failure.Outcome, *failure.LastIndex}, []any{client.ConditionFailed, client.NotSent, 2})
	f.AssertEqual("the log", fmt.Sprintf("%q", f.readPayloads(f.Client, client.ReadOptions{})), `["x\n" ""]`)
}

func TestRead_ResumesFromTheStartThatTheFirstNodeChose(t *testing.T) {
	f := newFixture(t)
	options := client.SendOptions{Topics: []string{"a", "b"}}
	var previousTime time.Time
	for _, readOptions := range []client.ReadOptions{{Last: new(uint64(0))}, {Since: time.Unix(1, 0)}} {
		_, err := f.Send(t.Context(), []byte("old"), client.SendOptions{})
		f.RequireNoError(err)
		failing := f.startProxy(func(w http.ResponseWriter, r *http.Request, node http.Handler) {
			recorder := httptest.NewRecorder()
			node.ServeHTTP(recorder, r)
			for _, name := range []string{"Tomcast-Group", "Tomcast-After"} {
				w.Header().Set(name, recorder.Header().Get(name))
			}
			_, err := f.Send(t.Context(), []byte("new"), options)
			f.AssertNoError(err)
		})
		readOptions.Topics = []string{"b"}
		count := 0
		for message, err := range f.newClient(failing, f.address).Read(f.WaitContext(), readOptions) {
			f.RequireNoError(err)
			f.AssertEqual("the message", []any{string(message.Payload), message.Topics, message.Sender}, "[new [a b] 1]")
			f.AssertEqual("its time is set and does not go back", !message.Time.IsZero() && !message.Time.Before(previousTime), true)
			previousTime = message.Time
			count++
			break
		}
		f.AssertEqual("the number of messages", count, 1)
	}
}

func TestRead_EndsWithTheContextsError(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lastErr error
	for _, lastErr = range f.Read(ctx, client.ReadOptions{Follow: true, OnIdle: func() error { cancel(); return nil }}) {
	}
	f.AssertErrorIs(lastErr, context.Canceled)
}

func TestProducer_GivesEachMessageItsIndexWhenBatchesAreSplit(t *testing.T) {
	f := newFixture(t)
	queued := make(chan struct{})
	var refusalCount atomic.Int32
	producer := f.newClient(f.startProxy(func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		<-queued
		if r.ContentLength > 100 {
			refusalCount.Add(1)
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		_, err := f.Send(t.Context(), nil, client.SendOptions{}) // so that the parts are not consecutive
		f.AssertNoError(err)
		node.ServeHTTP(w, r)
	})).NewProducer(t.Context(), "a")
	var pending []client.Pending
	for n := range 100 {
		next, err := producer.Send(t.Context(), fmt.Append(nil, n))
		f.AssertNoError(err)
		pending = append(pending, next)
	}
	close(queued)
	f.RequireNoError(producer.Close())
	f.AssertEqual("a batch was refused", refusalCount.Load() > 0, true)

	count := 0
	for message, err := range f.Read(t.Context(), client.ReadOptions{Topics: []string{"a"}}) {
		f.RequireNoError(err)
		index, err := pending[count].Wait(t.Context())
		f.RequireNoError(err)
		f.AssertEqual("the payload and index", []any{string(message.Payload), message.Index}, []any{count, index})
		count++
	}
	f.AssertEqual("the number of messages", count, len(pending))
	_, err := producer.Send(t.Context(), nil)
	f.AssertContains(err, "closed")
}

func TestProducer_SendsNothingAfterAFailure(t *testing.T) {
	f := newFixture(t)
	producer := f.NewProducer(t.Context(), "not a name")
	first, err := producer.Send(t.Context(), nil)
	f.RequireNoError(err)
	_, waitErr := first.Wait(f.WaitContext())
	closeErr := producer.Close()
	_, sendErr := producer.Send(t.Context(), nil)
	for _, err := range []error{waitErr, closeErr} {
		f.AssertEqual("the outcome", testutil.RequireErrorAs[*client.Error](t, err).Outcome, client.NotSent)
	}
	f.AssertContains(sendErr, "producer")
	f.AssertEqual("the log", f.readPayloads(f.Client, client.ReadOptions{}), "[]")
}

func TestTopics_AreListedAcrossPagesAndForgotten(t *testing.T) {
	f := newFixture(t)
	const postCount, topicsPerPost = 64, 16
	for post := range postCount {
		var options client.SendOptions
		for n := range topicsPerPost {
			options.Topics = append(options.Topics, fmt.Sprintf("t%04d", post*topicsPerPost+n))
		}
		_, err := f.Send(t.Context(), nil, options)
		f.RequireNoError(err)
	}
	count := 0
	for topic, err := range f.ListTopics(t.Context(), "t") {
		f.RequireNoError(err)
		f.AssertEqual("the topic", topic, client.Topic{Name: fmt.Sprintf("t%04d", count), LastIndex: uint64(count/topicsPerPost + 1)})
		count++
	}
	f.AssertEqual("the number of topics", count, postCount*topicsPerPost)
	f.RequireNoError(f.ForgetTopic(t.Context(), "t0000"))
	lastIndex, err := f.GetLastIndex(t.Context(), "t0000")
	f.AssertEqual("the last index", []any{lastIndex, err}, "[0 <nil>]")
	f.AssertContains(f.ForgetTopic(t.Context(), "../members/1"), "topic name")
}

func TestPackage_LinksNoNode(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}").Output()
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the dependencies", strings.Fields(strings.ReplaceAll(string(output), "github.com/tomcast/tomcast/", "")),
		"[clock internal/httpapi internal/httpapi/client tomcast/client]")
}
