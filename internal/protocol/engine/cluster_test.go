package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast/order"
)

const (
	failureTimeout = 500 * time.Millisecond
	tickInterval   = failureTimeout / engine.TimeoutTicks
	maxRounds      = 1000
)

// cluster is the smallest driver of several engines. Frames, writes and deliveries take no
// time. Nodes 1 to 3 are the initial voters, and node 4 may join.
type cluster struct {
	t        *testing.T
	nodes    []*node
	now      time.Duration
	runCount uint64
	inFlight []packet

	tracesFrames bool
	output       strings.Builder
}

type node struct {
	id                       clock.ProcessID
	disk                     *vfs.Mem
	isIsolated, isDiskPaused bool

	engine        *engine.Engine // nil while the node is stopped
	store         *logstore.Store
	incarnation   uint64
	pendingWrites []engine.StorageOp
}

type packet struct {
	from, to *node
	frame    wire.Frame
}

func (c *cluster) printf(format string, args ...any) {
	fmt.Fprintf(&c.output, "    "+format+"\n", args...)
}

func (c *cluster) listRunning() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.engine == nil })
}

func (c *cluster) start(n *node) {
	c.runCount++
	store, recovered, err := logstore.Open(n.disk, membership.Voter{Process: n.id, Store: membership.StoreID(c.runCount)}, logstore.Options{SegmentBytes: 1 << 16})
	testutil.RequireNoError(c.t, err)
	n.store = store
	n.incarnation = c.runCount
	n.engine = engine.New(engine.Config{
		Incarnation: n.incarnation, ConfiguredPeers: []clock.ProcessID{1, 2, 3}, Rule: order.PostDated(), Timeout: failureTimeout,
		WindowBytes: 1 << 20, CheckpointBytes: 1 << 30, Rand: rand.New(rand.NewPCG(n.incarnation, 0)),
		UnixMicros: func() uint64 { return uint64(c.now.Microseconds()) },
	}, &recovered.StoredState)
	n.engine.SetTime(c.now)
	n.engine.Applied(recovered.Metadata.Position)
	n.engine.Restored()
	c.connect(n)
}

func (c *cluster) connect(n *node) {
	for _, peer := range c.listRunning() {
		if peer != n {
			n.engine.LinkUp(peer.id, peer.incarnation, failureTimeout)
			peer.engine.LinkUp(n.id, n.incarnation, failureTimeout)
		}
	}
}

func (c *cluster) stop(n *node) {
	*n = node{id: n.id, disk: n.disk.PowerCut(nil)}
	for _, peer := range c.listRunning() {
		peer.engine.LinkDown(n.id)
	}
}

func (c *cluster) advanceClock(duration time.Duration) {
	for range duration / time.Millisecond {
		c.now += time.Millisecond
		for _, n := range c.listRunning() {
			n.engine.SetTime(c.now)
			if c.now%tickInterval == 0 {
				n.engine.Tick()
			}
		}
		c.runUntilIdle()
	}
}

// runUntilIdle works in rounds: every node does all that it can, then every frame arrives.
func (c *cluster) runUntilIdle() {
	for range maxRounds {
		for _, n := range c.listRunning() {
			c.runNode(n)
		}
		if len(c.inFlight) == 0 {
			return
		}
		for _, p := range c.inFlight {
			if p.to.engine != nil && !p.from.isIsolated && !p.to.isIsolated {
				p.to.engine.RecordActivity(p.from.id)
				p.to.engine.Receive(p.from.id, p.frame)
			}
		}
		c.inFlight = nil
	}
	c.t.Fatalf("frames are still in flight after %d rounds", maxRounds)
}

func (c *cluster) runNode(n *node) {
	for hasProgressed := true; hasProgressed; {
		effects := n.engine.Flush()
		if effects.Halt != nil {
			c.printf("n%d halts: %v", n.id, effects.Halt)
			c.stop(n)
			return
		}
		applied := c.dispatchEffects(n, effects)
		effects.Reset()
		if applied != nil {
			n.engine.Applied(*applied)
		}
		hasProgressed = c.writePending(n) || applied != nil
	}
}

// dispatchEffects returns the position after the last delivered entry, or nil.
func (c *cluster) dispatchEffects(n *node, effects *engine.Effects) (applied *membership.Position) {
	n.pendingWrites = append(n.pendingWrites, effects.Writes...)
	for _, event := range effects.Events {
		c.printf("n%d %s", n.id, describeEvent(event))
	}
	for _, send := range effects.Sends {
		c.send(n, send)
	}
	for _, delivery := range effects.Deliveries {
		switch delivery.Type {
		case engine.DeliverReadRound:
			c.printf("n%d completes a read round", n.id)
		case engine.DeliverEntry:
			n.store.CacheDelivery(delivery.Delivered)
			applied = &delivery.After
			if delivery.Kind == history.Messages && delivery.Duplicate {
				c.printf("n%d skips a duplicate of %s", n.id, describeEntry(delivery.Entry))
			} else if delivery.Kind == history.Messages {
				c.printf("n%d delivers %s at index %d", n.id, describeEntry(delivery.Entry), delivery.First)
			}
		}
	}
	for _, request := range effects.Fetches {
		frames, err := driver.NewCatchUpServer(n.store, request.From, 1<<20).Serve(request.Fetch)
		testutil.RequireNoError(c.t, err)
		for _, frame := range frames {
			c.send(n, engine.Send{To: []clock.ProcessID{request.From}, Frame: frame})
		}
	}
	return applied
}

func (c *cluster) send(from *node, send engine.Send) {
	if _, isHeartbeat := send.Frame.(*wire.Status); c.tracesFrames && !isHeartbeat {
		c.printf("n%d -> %v %s", from.id, send.To, describeFrame(send.Frame))
	}
	for _, id := range send.To {
		c.inFlight = append(c.inFlight, packet{from, c.nodes[id-1], send.Frame})
	}
}

// writePending reports whether it wrote anything.
func (c *cluster) writePending(n *node) bool {
	if n.isDiskPaused || len(n.pendingWrites) == 0 {
		return false
	}
	result, err := n.store.Write(n.pendingWrites)
	testutil.RequireNoError(c.t, err)
	n.pendingWrites = nil
	n.engine.Written(result, 0)
	return true
}
