package mesh

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/transport"
)

func TestDiscovery_OneSeedYieldsFullMesh(t *testing.T) {
	for name, seed := range map[string]func(clock.ProcessID) clock.ProcessID{
		"star":  func(clock.ProcessID) clock.ProcessID { return 1 },
		"chain": func(id clock.ProcessID) clock.ProcessID { return max(1, id-1) },
	} {
		t.Run(name, func(t *testing.T) {
			runInFakeTime(t, func(t *testing.T, w testNetwork) {
				var nodes []*node
				for id := clock.ProcessID(1); id <= 9; id++ {
					nodes = append(nodes, w.startNode(id, seed(id)))
				}
				w.assertTakesAtMost(20*time.Millisecond, func() { waitForFullMesh(nodes...) })
				time.Sleep(time.Minute)
				for _, n := range nodes {
					n.assertConnectCount(8)
				}
			})
		})
	}
}

func TestDiscovery_OverTCPWithSecret(t *testing.T) {
	a, b := startPair(t, Config{Secret: []byte(secret)})
	c := startNode(t, Config{ID: 3, Listen: "127.0.0.1:0", Secret: []byte(secret), Peers: addressMap{1: a.Addr()}})
	waitForFullMesh(a, b, c)
	assertFrameArrives(b, c)
	assertFrameArrives(c, b)
}

func TestHandshake_SimultaneousDialsMakeOneLink(t *testing.T) {
	for _, jitter := range []time.Duration{0, time.Millisecond, 200 * time.Millisecond} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			ids := []clock.ProcessID{1, 2, 3, 4}
			var nodes []*node
			for _, from := range ids {
				for _, to := range ids {
					w.Shape(formatNodeAddress(from), formatNodeAddress(to), transport.Link{Delay: jitter / 2, Jitter: jitter})
				}
			}
			for _, id := range ids {
				nodes = append(nodes, w.startNode(id, ids...))
			}
			waitForFullMesh(nodes...)
			time.Sleep(time.Minute)
			for _, n := range nodes {
				n.assertConnectCount(3)
			}
		})
	}
}

func TestDial_LateNodeConnectsWithoutBackoff(t *testing.T) {
	for _, ids := range [][2]clock.ProcessID{{1, 2}, {2, 1}} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			early := w.startNode(ids[0], 1, 2)
			time.Sleep(time.Minute)
			if p := early.Peers(); len(p) != 1 || p[0].Connected || p[0].Err == nil || p[0].Addr != formatNodeAddress(ids[1]) {
				t.Errorf("peers before: %v", p)
			}
			w.assertTakesAtMost(time.Millisecond, func() { waitForFullMesh(early, w.startNode(ids[1], 1, 2)) })
			if p := early.Peers(); !p[0].Connected || p[0].Err != nil {
				t.Errorf("peers after: %v", p)
			}
		})
	}
}

func TestHandler_RefusedOnlyWhenNothingListens(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		w.Isolate(formatNodeAddress(3)) // dials to 3 stall, and those to 2 are refused
		n := w.startNode(1, 2, 3)
		n.waitUntil("repeated refusals", func() bool { return n.refusals[2] >= 3 })
		time.Sleep(time.Minute)
		if peers := n.Peers(); !peers[0].Refused || peers[1].Refused {
			t.Errorf("expected only process 2 to refuse: %+v", peers)
		}
		waitForFullMesh(n, w.startNode(2))
		if n.Peers()[0].Refused {
			t.Error("a connected peer is reported as refusing")
		}
		w.Crash(n.Addr()) // its own dials now fail, which says nothing about its peers
		n.waitUntil("the link to close", func() bool { return len(n.links) == 0 })
		time.Sleep(time.Minute)
		if n.Peers()[0].Refused {
			t.Error("a running peer is reported as refusing")
		}
		n.waitUntil("no refusal by process 3", func() bool { return n.refusals[3] == 0 })
	})
}

func TestHandler_RefusedOverTCP(t *testing.T) {
	a, b := startPair(t, Config{})
	_ = a.Close()
	b.waitUntil("a refusal", func() bool { return b.refusals[1] > 0 })
}

func TestOpen_IsInactiveBeforeStart(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		m, err := Open(w.newConfig(1, 2)) // its nil Handler would panic
		if err != nil {
			t.Fatal(err)
		}
		other := w.startNode(2, 1)
		time.Sleep(time.Minute)
		other.assertConnectCount(0)
		if err := errors.Join(m.Close(), m.Close()); err != nil {
			t.Fatal(err)
		}
		m.Start()
		waitForFullMesh(other, w.startNode(1))
	})
}

func TestDial_RedialsClosedLink(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		nodes := []*node{w.startNode(1, 2), w.startNode(2, 1)}
		for i := range 6 {
			a, b := nodes[i%2], nodes[1-i%2]
			oldA, oldB := a.waitForLink(b.cfg.ID), b.waitForLink(a.cfg.ID)
			oldA.Queue([]byte("last frame"), nil)
			oldA.Close()
			w.assertTakesAtMost(10*time.Millisecond, func() {
				b.takeFrames(1)
				b.waitUntil("a new link", func() bool { l := b.links[a.cfg.ID]; return l != nil && l != oldB })
				assertFrameArrives(a, b)
			})
		}
		nodes[0].waitForDisconnect(ErrClosed)
	})
}

func TestDial_BacksOffAfterShortLinks(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		var links atomic.Int32
		startWithHandler(t, w.newConfig(1, 2), handlerFuncs{connected: func(l *Link) { links.Add(1); l.Close() }})
		w.startNode(2, 1)
		time.Sleep(10 * time.Second)
		if n := links.Load(); n < 15 || n > 100 {
			t.Errorf("%d links in 10 s, expected a few a second", n)
		}
	})
}

func TestHandler_NewLinkWaitsForBlockedCall(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		var links atomic.Int32
		release := make(chan struct{})
		startWithHandler(t, w.newConfig(2, 1), handlerFuncs{func(*Link) { links.Add(1) }, func(*Link, [][]byte) { <-release }})
		other := w.startNode(1, 2)
		for range 3 {
			l := other.waitForLink(2)
			l.Queue(nil, nil)
			l.Close()
			time.Sleep(time.Second)
		}
		before := links.Load()
		close(release)
		time.Sleep(time.Second)
		if after := links.Load(); before != 1 || after != 2 {
			t.Errorf("Connected %d times while Received ran and %d in all, expected 1 and 2", before, after)
		}
	})
}

func TestDial_ReconnectsAfterRestart(t *testing.T) {
	for _, id := range []clock.ProcessID{1, 3} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			other, n := w.startNode(2, id), w.startNode(id, 2)
			for _, addr := range []string{formatNodeAddress(id), formatNodeAddress(id), "moved:1", formatNodeAddress(id)} {
				waitForFullMesh(other, n)
				time.Sleep(time.Second)
				w.Crash(n.Addr())
				_ = n.Close()
				cfg := w.newConfig(id, 2)
				cfg.Listen = addr
				n = startNode(t, cfg)
				w.assertTakesAtMost(5*time.Millisecond, func() { waitForFullMesh(other, n) })
			}
		})
	}
}

func TestDiscovery_FindsNewAddressThroughThirdNode(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		hub, a, b := w.startNode(1), w.startNode(2, 1, 3), w.startNode(3, 1, 2)
		waitForFullMesh(hub, a, b)
		time.Sleep(time.Second)
		_, _ = a.Close(), b.Close()
		cfgA, cfgB := w.newConfig(2, 1, 3), w.newConfig(3, 1, 2)
		cfgA.Listen, cfgB.Listen = "new2:1", "new3:1"
		w.assertTakesAtMost(6*time.Second, func() { waitForFullMesh(hub, startNode(t, cfgA), startNode(t, cfgB)) })
	})
}

func TestDiscovery_PartitionHealsWithoutSeed(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		seed := w.startNode(1)
		nodes := []*node{w.startNode(2, 1), w.startNode(3, 1), w.startNode(4, 1)}
		waitForFullMesh(append(nodes, seed)...)
		_ = seed.Close()
		for _, n := range nodes {
			w.Isolate(n.Addr())
		}
		for _, n := range nodes { // as heartbeats would
			n.mu.Lock()
			for _, l := range n.links {
				l.Close()
			}
			n.mu.Unlock()
		}
		time.Sleep(3 * time.Minute)
		w.Heal()
		w.assertTakesAtMost(500*time.Millisecond, func() { waitForFullMesh(nodes...) })
		assertFrameArrives(nodes[0], nodes[2])
	})
}

func TestPeers_DiscoveredPeerExpires(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		startWithLongTimeout := func(id clock.ProcessID, peers ...clock.ProcessID) *node {
			cfg := w.newConfig(id, peers...)
			cfg.Timeout = time.Hour // so that days pass quickly
			return startNode(t, cfg)
		}
		a, b, stopped := startWithLongTimeout(1, 9), startWithLongTimeout(2, 1), startWithLongTimeout(3, 1)
		waitForFullMesh(a, b, stopped)
		time.Sleep(time.Second)
		_ = stopped.Close()
		time.Sleep(peerTTL / 2)
		if p := b.Peers(); len(p) != 2 {
			t.Errorf("evicted too soon: %v", p)
		}
		time.Sleep(peerTTL)
		late := startWithLongTimeout(4, 1)
		waitForFullMesh(a, b, late)
		time.Sleep(time.Second)
		for n, expected := range map[*node][]clock.ProcessID{a: {2, 4, 9}, b: {1, 4}, late: {1, 2}} {
			if !slices.EqualFunc(n.Peers(), expected, func(p Peer, id clock.ProcessID) bool { return p.ID == id }) {
				t.Errorf("process %d knows %v, expected %v", n.cfg.ID, n.Peers(), expected)
			}
		}
	})
}

func TestPeers_TableIsBounded(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		a := w.startNode(1)
		for id := range clock.ProcessID(2 * maxCorePeers) {
			a.recordGossipedAddress(peerAddress{id + 100, formatNodeAddress(id + 100)})
		}
		waitForFullMesh(a, w.startNode(2, 1))
		if n := len(a.Peers()); n != maxCorePeers {
			t.Errorf("%d peers, expected %d", n, maxCorePeers)
		}
	})
}

func TestOpen_AcceptsHostNamesAndIPv6(t *testing.T) {
	for _, listen := range []string{"localhost:0", "[::1]:0"} {
		t.Run(listen, func(t *testing.T) {
			probe, err := net.Listen("tcp", listen)
			if err != nil {
				t.Skip("this machine lacks the address:", err)
			}
			_ = probe.Close()
			a := startNode(t, Config{ID: 1, Listen: listen})
			b := startNode(t, Config{ID: 2, Listen: listen, Peers: addressMap{1: a.Addr()}})
			c := startNode(t, Config{ID: 3, Listen: listen, Peers: addressMap{1: a.Addr()}})
			waitForFullMesh(a, b, c)
			if parseHost(a.Addr()) != parseHost(listen) {
				t.Errorf("advertised %s", a.Addr())
			}
		})
	}
}

func TestClose_DoesNotWaitForStalledConnections(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		a, b := w.startNode(1, 2, 3), w.startNode(2, 1)
		l := a.waitForLink(2)
		if _, err := w.Dial(t.Context(), "idle-client", a.Addr()); err != nil {
			t.Fatal(err)
		}
		w.Isolate(a.Addr())
		l.Queue(nil, make([]byte, 8<<20))
		l.Flush()
		time.Sleep(time.Second)
		w.assertTakesAtMost(lingerTimeout, func() { _ = a.Close() })
		w.Heal()
		waitForFullMesh(w.startNode(1), b)
	})
}

// Either end keeps closing the link while numbered frames flow both ways over TCP.
func TestLink_NoGapUnderChurn(t *testing.T) {
	const rounds = 3 * maxShortLinks
	newCountingHandler := func(links chan<- *Link) handlerFuncs {
		var next byte
		return handlerFuncs{func(l *Link) {
			next = 0
			for i := range 200 {
				l.Queue([]byte{byte(i)}, nil)
				l.Flush()
			}
		}, func(l *Link, frames [][]byte) {
			for _, f := range frames {
				if f[0] != next {
					t.Errorf("frame %d, expected %d", f[0], next)
				}
				if next++; next == 100 {
					select {
					case links <- l:
					case <-t.Context().Done():
					}
				}
			}
		}}
	}
	links := make(chan *Link)
	cfg := Config{ID: 1, Listen: "127.0.0.1:0", Timeout: 10 * time.Millisecond}
	a := startWithHandler(t, cfg, newCountingHandler(links))
	cfg.ID, cfg.Peers = 2, addressMap{1: a.Addr()}
	startWithHandler(t, cfg, newCountingHandler(links))
	for range 2 * rounds {
		(<-links).Close()
	}
}

func TestDial_LogsEachErrorOnce(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		core, logs := observer.New(zap.InfoLevel)
		cfg := w.newConfig(1, 2, 3, 4) // 3 has a secret, and 4 never starts
		cfg.Logger = zap.New(core)
		waitForFullMesh(startNode(t, cfg), w.startNode(2, 1))
		cfg = w.newConfig(3, 1)
		cfg.Secret = []byte(secret)
		startNode(t, cfg)
		time.Sleep(20 * time.Second)
		if actual := logs.All(); len(actual) != 1 || actual[0].ContextMap()["peer"] != uint32(3) {
			t.Errorf("logged %v, expected one warning about process 3", actual)
		}
	})
}

func TestDial_UnresolvedNameIsPeerError(t *testing.T) {
	n := startNode(t, Config{ID: 1, Listen: "127.0.0.1:0", Peers: addressMap{2: "no..such:1"}}) // fails without a query
	n.waitUntil("a DNS error", func() bool {
		_, ok := errors.AsType[*net.DNSError](n.Peers()[0].Err)
		return ok
	})
}
