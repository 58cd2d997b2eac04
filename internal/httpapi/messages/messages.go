// Package messages serves a node's history as an ordered log with topics:
// /v1/messages, /v1/batches and /v1/topics.
package messages

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	// maxBatchBodyBytes fits the largest batch in base64, with its line ends.
	maxBatchBodyBytes = 24 << 20
	// maxLargeBodyBytes limits the total size of the large bodies in memory.
	maxLargeBodyBytes = 128 << 20
	// maxCacheBytes limits the history that all streams together keep in memory.
	maxCacheBytes = 80 << 20
	// maxIndexBytes limits the index from topics to messages.
	maxIndexBytes = 256 << 20
	// memoryLimitDivisor lowers each of those three to a fraction of the process's
	// memory limit. The rest is for copies, garbage, and the node itself.
	memoryLimitDivisor = 8

	// maxPlainReads limits the streams that do not follow, and again the subscribers with a large buffer.
	maxPlainReads = 256
	// subscriberBytes is an upper estimate of a subscriber's stacks and buffers, with TLS.
	subscriberBytes = 40 << 10

	defaultInMemoryRetain = 32 << 20
	pruneInterval         = time.Second
)

// These fail to compile unless the client's limits equal the node's.
var (
	_ [tomcast.MaxPayload]struct{} = [httpapi.MaxPayloadBytes]struct{}{}
	_ [tomcast.MaxBatch]struct{}   = [httpapi.MaxBatchMessages]struct{}{}
)

// App serves the log on the node that another App opens. That one must keep calling the
// Deliver, Snapshot and Restore in its host's Config. It may add state of its own, driven
// by commands: see [logstate.CommandPrefix].
func App(open server.App) server.App { return newApp(open, httpapi.MaxTopics) }

func newApp(open server.App, maxTopics int) server.App {
	return func(host *server.Host) (*tomcast.Node, error) {
		switch {
		case host.Config.Retain != 0:
		case host.Config.InMemory:
			host.Config.Retain = defaultInMemoryRetain
		default:
			// Here the messages are the data, so no snapshot makes them redundant.
			host.Config.Retain = math.MaxInt64
		}
		state := logstate.New(maxTopics, min(maxIndexBytes, getMemoryShare(host)))
		host.Config.Deliver = state.Apply
		host.Config.Snapshot = state.TakeSnapshot
		host.Config.Restore = state.Restore
		node, err := open(host)
		if err != nil {
			return nil, err
		}
		log := replicatedLog{node: node, state: state}
		log.mountRoutes(host)
		go log.pruneState(host.Context)
		return node, nil
	}
}

// getMemoryShare always fits one request of the maximum size.
func getMemoryShare(host *server.Host) int64 {
	return max(host.MemoryLimit/memoryLimitDivisor, maxBatchBodyBytes)
}

// getMaxSubscribers leaves a quarter of the connections to posts and plain reads.
func getMaxSubscribers(host *server.Host) int64 {
	return min(host.MaxConnections*3/4, host.MemoryLimit/subscriberBytes)
}

// replicatedLog is a node and the state that its messages make.
type replicatedLog struct {
	node  *tomcast.Node
	state *logstate.State
}

func (l replicatedLog) mountRoutes(host *server.Host) {
	posts := newPostRoutes(l, min(maxLargeBodyBytes, getMemoryShare(host)))
	inputs := handler.Inputs{Parameters: []string{"topic", "if_last_index"}, Body: true, IdempotencyKey: true}
	host.Mux.Handle("POST /v1/messages", handler.Accept(inputs, handler.JSON(posts.postMessage)))
	inputs.Parameters = []string{"topic", "if_last_index", "encoding"}
	host.Mux.Handle("POST /v1/batches", handler.Accept(inputs, handler.JSON(posts.postBatch)))

	streams := newStreamRoute(l, int(min(maxCacheBytes, getMemoryShare(host))), getMaxSubscribers(host))
	host.Mux.Handle("GET /v1/messages", handler.Accept(handler.Inputs{Parameters: streamParameters}, handler.Func(streams.getMessages)))

	inputs = handler.Inputs{Parameters: []string{"prefix", "after", "limit", "stale"}}
	host.Mux.Handle("GET /v1/topics", handler.Accept(inputs, streams.plainReads.Limit(handler.JSON(l.listTopics))))
	host.Mux.Handle("GET /v1/topics/{name}", handler.Accept(handler.Inputs{Parameters: []string{"stale"}}, handler.JSON(l.getTopic)))
	host.Mux.Handle("DELETE /v1/topics/{name}", handler.Accept(handler.Inputs{IdempotencyKey: true}, handler.JSON(l.forgetTopic)))

	addGauge := func(name, help string, getValue func() int) {
		options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"node": fmt.Sprint(l.node.ID())}}
		host.Config.Registerer.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return float64(getValue()) }))
	}
	addGauge("tomcast_topics", "Topics that count against the limit.", l.state.TopicCount)
	addGauge("tomcast_subscribers", "Streams that follow the log at this node.", streams.feed.getSubscriberCount)
}

// pruneState follows the node's retention until ctx ends.
func (l replicatedLog) pruneState(ctx context.Context) {
	ticks := time.Tick(pruneInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			status := l.node.Status()
			l.state.Prune(min(status.Dropped, status.Applied), l.node.GroupTime())
		}
	}
}

// waitUntilReadable returns a status whose Index the state covers. Unless stale is
// set, that includes every post that was confirmed before the call.
func (l replicatedLog) waitUntilReadable(ctx context.Context, stale bool) (tomcast.Status, error) {
	ctx, cancel := handler.WithNodeTimeout(ctx, l.node)
	defer cancel()
	if !stale {
		err := l.node.Barrier(ctx)
		if err != nil {
			return tomcast.Status{}, handler.ToReadError(err, "tomcast tail --stale")
		}
	}
	status := l.node.Status()
	if status.Applied >= status.Index {
		return status, nil
	}
	return status, l.node.WaitApplied(ctx, status.Index)
}
