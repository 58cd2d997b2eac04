package tomcast_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

type (
	processID = clock.ProcessID
	option    = func(*tomcast.Config)
)

// failureTimeout is the default of Config.Timeout.
const failureTimeout = 500 * time.Millisecond

// cluster runs nodes that replicate a small bank, and checks all that they deliver.
// Unless a test sets idle, every voter sends transfers for as long as it runs.
type cluster struct {
	*memcluster.Cluster
	*historyChecker
	options         []option // applied to every node
	nodes           map[processID]*node
	snapshotPadding int // bytes added to each snapshot
	logs            *observer.ObservedLogs
	logger          *zap.Logger

	idle           atomic.Bool
	payloadPadding atomic.Int64 // bytes added to each transfer
	senders        sync.WaitGroup
	finished       chan struct{}
}

// runCluster runs test on a fake clock and an in-memory network with 1 ms of delay.
func runCluster(t *testing.T, size int, test func(*cluster)) {
	memcluster.Run(t, size, func(environment *memcluster.Cluster) {
		c := newCluster(environment)
		c.Network.SetDelay(time.Millisecond)
		defer c.shutDown()
		test(c)
	})
}

// runClusterVariants calls runCluster in one subtest for each variant.
func runClusterVariants[V any](t *testing.T, size int, variants map[string]V, test func(*cluster, V)) {
	for _, name := range slices.Sorted(maps.Keys(variants)) {
		t.Run(name, func(t *testing.T) { runCluster(t, size, func(c *cluster) { test(c, variants[name]) }) })
	}
}

func newCluster(environment *memcluster.Cluster) *cluster {
	core, logs := observer.New(zap.InfoLevel)
	return &cluster{
		Cluster:        environment,
		historyChecker: newHistoryChecker(environment),
		nodes:          map[processID]*node{},
		logs:           logs,
		logger:         zap.New(core),
		finished:       make(chan struct{}),
	}
}

func (c *cluster) shutDown() {
	if c.Failed() {
		c.logDiagnostics()
	}
	close(c.finished)
	c.stop(slices.Sorted(maps.Keys(c.nodes))...)
	c.senders.Wait()
	c.checkUnsent()
}

func (c *cluster) logDiagnostics() {
	lines := c.logs.All()
	for _, line := range lines[max(0, len(lines)-40):] {
		c.Log(line.Time.Format("04:05.000"), line.Message, line.ContextMap())
	}
	for _, id := range slices.Sorted(maps.Keys(c.nodes)) {
		s := c.nodes[id].Status()
		c.Logf("node %d: view %v, index %d, applied %d, waiting: %v", id, s.View, s.Index, s.Applied, s.Waiting)
	}
}

func withInMemory(config *tomcast.Config)       { memcluster.SetInMemory(config) }
func withHeldAcks(config *tomcast.Config)       { config.HeldAcks = true }
func asObserver(config *tomcast.Config)         { config.Observer = true }
func withSmallSnapshots(config *tomcast.Config) { config.SnapshotBytes = 16 << 10 }

func withoutSnapshots(config *tomcast.Config) {
	config.Snapshot = nil
	config.Restore = nil
}

func withPeers(peers map[processID]string) option {
	return func(config *tomcast.Config) { config.Peers = peers }
}
func withApplied(index uint64) option { return func(config *tomcast.Config) { config.Applied = index } }
func withRetain(bytes int64) option   { return func(config *tomcast.Config) { config.Retain = bytes } }

// beforeDeliver calls hook before each delivery.
func beforeDeliver(hook func(tomcast.Message)) option {
	return func(config *tomcast.Config) {
		deliver := config.Deliver
		config.Deliver = func(m tomcast.Message) {
			hook(m)
			deliver(m)
		}
	}
}

func (c *cluster) addOptions(options ...option) { c.options = append(c.options, options...) }

func (c *cluster) tryOpen(id processID, options ...option) (*node, error) {
	n := &node{cluster: c}
	config := c.Config(id)
	config.Logger = c.logger
	config.Deliver = n.deliver
	config.OnView = n.onView
	config.Snapshot = n.snapshot
	config.Restore = n.restore
	for _, modify := range slices.Concat(c.options, options) {
		modify(&config)
	}
	n.nodeID = id
	n.bank = c.getBankAt(config.Applied)
	var err error
	n.Node, err = tomcast.Open(config)
	if err != nil {
		return nil, err
	}
	c.nodes[id] = n
	if !config.Observer {
		c.senders.Go(n.sendPeriodically)
	}
	return n, nil
}

func (c *cluster) open(id processID, options ...option) *node {
	c.Helper()
	n, err := c.tryOpen(id, options...)
	c.RequireNoError(err)
	return n
}

func (c *cluster) start(ids ...processID) {
	c.Helper()
	for _, id := range ids {
		c.open(id)
	}
}

// startAll starts the peers that are not running, and waits for a view of all peers.
func (c *cluster) startAll() {
	c.Helper()
	ids := slices.Sorted(maps.Keys(c.Peers))
	for _, id := range ids {
		if c.nodes[id] == nil {
			c.open(id)
		}
	}
	c.waitForView(ids...)
}

func (c *cluster) stop(ids ...processID) {
	for _, id := range ids {
		if err := c.nodes[id].Close(); err != nil {
			c.Errorf("closing node %d: %v", id, err)
		}
		delete(c.nodes, id)
	}
}

// crash simulates a simultaneous power loss. Only synced data survives.
func (c *cluster) crash(ids ...processID) {
	var nodes []*tomcast.Node
	for _, id := range ids {
		nodes = append(nodes, c.nodes[id].Node)
		delete(c.nodes, id)
	}
	c.Crash(nodes...)
}

// cutLinksTo drops all that the other peers send to a node. They still receive from it.
func (c *cluster) cutLinksTo(id processID) {
	for other := range c.Peers {
		if other != id {
			c.Network.CutOneWay(memcluster.Address(other), memcluster.Address(id))
		}
	}
}

// newGate returns wait, which blocks until open is called or the test ends.
func (c *cluster) newGate() (wait, open func()) {
	opened := make(chan struct{})
	return func() {
		select {
		case <-opened:
		case <-c.finished:
		}
	}, func() { close(opened) }
}

// waitForView waits for a view of exactly these members, and returns the elapsed time.
// It then commits a transfer through each member, so that the history checker
// verifies that every acknowledged message is still at its index.
func (c *cluster) waitForView(ids ...processID) time.Duration {
	c.Helper()
	elapsed := c.WaitUntil(fmt.Sprint("the view is ", ids), func() bool {
		return !slices.ContainsFunc(ids, func(id processID) bool {
			return !c.nodes[id].Ready() || !slices.Equal(c.nodes[id].Status().View.Members, ids)
		})
	})
	var last uint64
	for _, id := range ids {
		last = c.commit(id, 1)
	}
	c.waitApplied(last, ids...)
	return elapsed
}

// commit sends transfers through a node one by one, and returns the last index.
func (c *cluster) commit(id processID, count int) (index uint64) {
	c.Helper()
	sender := c.nodes[id].client()
	for range count {
		receipt, err := sender.transfer(testutil.WaitTimeout)
		c.RequireNoError(err)
		index = receipt.Index
	}
	return index
}

func (c *cluster) waitApplied(index uint64, ids ...processID) {
	c.Helper()
	for _, id := range ids {
		c.WaitUntil(fmt.Sprintf("node %d has applied index %d", id, index), func() bool { return c.nodes[id].index() >= index })
	}
}

// assertHasMessage checks that a node's history has the message that was delivered at index.
func (c *cluster) assertHasMessage(id processID, index uint64) {
	c.Helper()
	m, err := c.nodes[id].History(index - 1).Next()
	c.RequireNoError(err)
	c.checkDelivery(id, m, c.getBankAt(index))
}

// compact makes the nodes drop every message delivered so far.
func (c *cluster) compact(ids ...processID) {
	c.Helper()
	index := c.commit(ids[0], 1)
	for range 2 { // the messages since the previous snapshot are retained
		c.RequireNoError(c.nodes[ids[0]].Checkpoint(c.WaitContext()))
		c.commit(ids[0], 1)
	}
	for _, id := range ids {
		c.WaitUntil("history is dropped", func() bool { return c.nodes[id].Status().Dropped >= index })
	}
}

// requireNoView checks that ids form no view, and that each reports waitingFor as missing.
func (c *cluster) requireNoView(ids []processID, waitingFor ...processID) {
	c.Helper()
	time.Sleep(2 * failureTimeout)
	viewCount := c.viewCount()
	_, err := c.nodes[ids[0]].client().transfer(3 * failureTimeout)
	c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrNoView)
	for _, id := range ids {
		s := c.nodes[id].Status()
		if s.Ready || c.viewCount() != viewCount {
			c.Fatalf("node %d is in view %v, expected no view", id, s.View)
		}
		if slices.ContainsFunc(waitingFor, func(other processID) bool { return !slices.Contains(s.Waiting.For, other) }) {
			c.Fatalf("node %d: expected it to wait for %v, but its status is: %v", id, waitingFor, s.Waiting)
		}
	}
}

// waitForStop waits until a node stops by itself, and returns its error.
func (c *cluster) waitForStop(id processID) error {
	c.Helper()
	n := c.nodes[id]
	c.WaitUntil(fmt.Sprintf("node %d stops", id), func() bool { return n.Err() != nil })
	c.stop(id)
	return n.Err()
}

func (c *cluster) epoch(id processID) uint64 { return c.nodes[id].Status().View.Epoch }

// getPeerStatus returns what the reporter's status says of peer, or the zero value.
func (c *cluster) getPeerStatus(reporter, peer processID) tomcast.NodeStatus {
	for _, s := range c.nodes[reporter].Status().Nodes {
		if s.ID == peer {
			return s
		}
	}
	return tomcast.NodeStatus{}
}

func (c *cluster) hasLogged(id processID, text string) bool {
	return slices.ContainsFunc(c.logs.FilterField(zap.Uint32("node", uint32(id))).All(), func(line observer.LoggedEntry) bool {
		return strings.Contains(fmt.Sprint(line.Message, line.ContextMap()), text)
	})
}
