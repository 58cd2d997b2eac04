package mesh

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/transport"
)

// countingNetwork counts dials and listeners.
type countingNetwork struct {
	*transport.Memory
	dials, listens atomic.Int64
}

func (n *countingNetwork) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	n.dials.Add(1)
	return n.Memory.Dial(ctx, from, to)
}

func (n *countingNetwork) Listen(addr string) (net.Listener, error) {
	n.listens.Add(1)
	return n.Memory.Listen(addr)
}

func (w testNetwork) startLeaf(id clock.ProcessID, dialOnly bool, peers ...clock.ProcessID) *node {
	cfg := w.newConfig(id, peers...)
	cfg.Leaf, cfg.DialOnly = !dialOnly, dialOnly
	return startNode(w.t, cfg)
}

func (n *node) assertPeerIDs(expected ...clock.ProcessID) {
	n.t.Helper()
	if !slices.EqualFunc(n.Peers(), expected, func(p Peer, id clock.ProcessID) bool { return p.ID == id }) {
		n.t.Errorf("process %d has peers %+v, expected %v", n.cfg.ID, n.Peers(), expected)
	}
}

func TestLeaf_LinksToEveryCoreNodeAndNoLeaf(t *testing.T) {
	for _, dialOnly := range []bool{false, true} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			a, b := w.startNode(2), w.startNode(3, 2)
			lower, higher := w.startLeaf(1, dialOnly, 2), w.startLeaf(9, dialOnly, 3)
			waitForFullMesh(a, b, lower)
			waitForFullMesh(a, b, higher)
			late := w.startNode(4, 2)
			w.assertTakesAtMost(20*time.Millisecond, func() {
				waitForFullMesh(a, b, late, lower)
				waitForFullMesh(a, b, late, higher)
			})
			assertFrameArrives(late, lower)
			assertFrameArrives(higher, late)
			time.Sleep(time.Minute)
			for _, leaf := range []*node{lower, higher} {
				leaf.assertPeerIDs(2, 3, 4)
				leaf.assertConnectCount(3)
			}
			if !a.waitForLink(1).PeerIsLeaf() || a.waitForLink(3).PeerIsLeaf() {
				t.Error("PeerIsLeaf is wrong")
			}
		})
	}
}

func TestLeaf_IsNeverGossipedOrDialed(t *testing.T) {
	for _, dialOnly := range []bool{false, true} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			network := &countingNetwork{Memory: w.Memory}
			start := func(id clock.ProcessID) *node {
				cfg := w.newConfig(id, 1)
				cfg.Network = network
				return startNode(t, cfg)
			}
			seed, leaf := start(1), w.startLeaf(9, dialOnly, 1)
			waitForFullMesh(seed, leaf)
			w.Cut(formatNodeAddress(2), formatNodeAddress(9))
			w.Cut(formatNodeAddress(2), DialOnlyAddr(9))
			other := start(2)
			waitForFullMesh(seed, other)
			time.Sleep(time.Minute)
			other.assertPeerIDs(1)

			dialCount := network.dials.Load()
			_ = leaf.Close()
			time.Sleep(time.Minute)
			seed.assertPeerIDs(2)
			if extra := network.dials.Load() - dialCount; extra != 0 {
				t.Errorf("the core nodes dialed %d times after the leaf closed", extra)
			}
		})
	}
}

func TestDialOnly_HasNoListenerOrAddress(t *testing.T) {
	network := &countingNetwork{Memory: transport.NewMemory()}
	n := startNode(t, Config{ID: 9, DialOnly: true, Listen: "n9:1", Advertise: "n9:1", Network: network})
	if n.Addr() != "" || network.listens.Load() != 0 {
		t.Errorf("address %q, %d listeners", n.Addr(), network.listens.Load())
	}
}

func TestDialOnly_OverTCP(t *testing.T) {
	for name, cfg := range securityModes {
		t.Run(name, func(t *testing.T) {
			a, b := startPair(t, cfg)
			cfg.ID, cfg.DialOnly, cfg.Peers = 1<<32-1, true, addressMap{1: a.Addr()}
			leaf := startNode(t, cfg)
			waitForFullMesh(a, b, leaf)
			assertFrameArrives(leaf, b)
			assertFrameArrives(b, leaf)
		})
	}
}

func TestLeaf_FindsCoreNodeAtNewAddress(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		seed, moved, leaf := w.startNode(1), w.startNode(2, 1), w.startLeaf(9, true, 1)
		waitForFullMesh(seed, moved, leaf)
		oldLink := leaf.waitForLink(2)
		w.Cut(formatNodeAddress(2), DialOnlyAddr(9)) // so the new address arrives while the old link seems open
		_ = moved.Close()
		cfg := w.newConfig(2, 1)
		cfg.Listen = "moved:1"
		moved = startNode(t, cfg)
		time.Sleep(time.Second)
		oldLink.Close() // as missed heartbeats would
		waitForFullMesh(seed, moved, leaf)
	})
}

func TestLeaf_KeepsUnreachableCoreNodeWhileItIsAnnounced(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		w.Cut(formatNodeAddress(2), DialOnlyAddr(9))
		seed, other, leaf := w.startNode(1), w.startNode(2, 1), w.startLeaf(9, true, 1)
		time.Sleep(2 * gossipedPeerTTL)
		leaf.assertPeerIDs(1, 2)
		_ = other.Close()
		time.Sleep(2 * gossipedPeerTTL)
		leaf.assertPeerIDs(1)
		waitForFullMesh(seed, leaf)
	})
}

func TestLeaf_SeededWithLeafIsReferredToCoreNode(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		seed := w.startLeaf(8, false, 1)
		network := &countingNetwork{Memory: w.Memory}
		cfg := w.newConfig(9, 8)
		cfg.Leaf, cfg.Network = true, network
		leaf := startNode(t, cfg)
		time.Sleep(time.Minute) // the seed has no core node to name yet
		core := w.startNode(1)
		waitForFullMesh(core, seed)
		waitForFullMesh(core, leaf)
		time.Sleep(time.Second)
		dialCount := network.dials.Load()
		time.Sleep(time.Minute)
		if extra := network.dials.Load() - dialCount; extra != 0 {
			t.Errorf("a linked leaf dialed %d more times", extra)
		}
		leaf.assertConnectCount(1)

		_ = seed.Close()
		waitForFullMesh(core, leaf, w.startNode(8, 1)) // restarted as a core node
	})
}

func TestLeaf_LimitIsSeparateAndIdleLinksSendNothing(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		network := &countingNetwork{Memory: w.Memory}
		startLeaf := func(id clock.ProcessID) *node {
			return startNode(t, Config{ID: id, DialOnly: true, Network: network, Peers: addressMap{1: formatNodeAddress(1)}})
		}
		core := w.startNode(1)
		var leaves []*node
		for i := range clock.ProcessID(MaxLeaves) {
			leaves = append(leaves, startLeaf(100+i))
		}
		core.waitUntil("every leaf", func() bool { return len(core.links) == MaxLeaves })
		if actual := network.dials.Load(); actual != MaxLeaves {
			t.Errorf("%d dials, expected one for each leaf", actual)
		}
		countBytes := func() (total uint64) {
			time.Sleep(10 * time.Second)
			for _, leaf := range leaves {
				total += leaf.waitForLink(1).BytesRead() + core.waitForLink(leaf.cfg.ID).BytesRead()
			}
			return total
		}
		if before, after := countBytes(), countBytes(); before != after {
			t.Errorf("idle links carried %d bytes", after-before)
		}

		extra := startLeaf(99)
		_ = extra.waitForPeerError(ErrPeerLimit)
		_ = leaves[0].Close()
		waitForFullMesh(core, extra)
		core.Mesh.mu.Lock()
		defer core.Mesh.mu.Unlock()
		if core.isAtPeerLimit(false) {
			t.Error("the leaves count against the limit of core nodes")
		}
	})
}
