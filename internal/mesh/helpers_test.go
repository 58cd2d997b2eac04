package mesh

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "a secret for tests only"

type addressMap = map[clock.ProcessID]string

// node is a Mesh with a Handler that records, and checks the order of its calls.
type node struct {
	*Mesh
	t *testing.T

	mu           sync.Mutex
	links        map[clock.ProcessID]*Link
	connectCount int
	frames       [][]byte
	disconnects  []error
	refusals     map[clock.ProcessID]int
}

func startNode(t *testing.T, cfg Config) *node {
	t.Helper()
	n := &node{t: t, links: map[clock.ProcessID]*Link{}, refusals: map[clock.ProcessID]int{}}
	cfg.Incarnation, cfg.Handler = rand.Uint64(), n
	var err error
	if n.Mesh, err = Open(cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
		if len(n.links) > 0 {
			t.Errorf("process %d: %d links had no Disconnected", cfg.ID, len(n.links))
		}
	})
	n.Start()
	return n
}

func (n *node) Connected(l *Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[l.Peer()] != nil {
		n.t.Errorf("Connected to %d before the old link was Disconnected", l.Peer())
	}
	n.links[l.Peer()] = l
	n.connectCount++
}

func (n *node) Received(l *Link, frames [][]byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[l.Peer()] != l {
		n.t.Error("Received on a link that is not connected")
	}
	n.frames = append(n.frames, frames...)
}

func (n *node) Disconnected(l *Link, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[l.Peer()] != l || err == nil {
		n.t.Errorf("Disconnected(%v) out of order or without a cause", err)
	}
	delete(n.links, l.Peer())
	n.disconnects = append(n.disconnects, err)
}

func (n *node) Refused(peer clock.ProcessID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[peer] != nil {
		n.t.Errorf("Refused(%d) while it is connected", peer)
	}
	n.refusals[peer]++
}

// waitUntil waits until done, which runs under n.mu, holds.
func (n *node) waitUntil(description string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		n.mu.Lock()
		ok := done()
		n.mu.Unlock()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("process %d never saw %s; its peers: %v", n.cfg.ID, description, n.Peers())
		}
	}
}

func (n *node) waitForLink(to clock.ProcessID) (l *Link) {
	n.t.Helper()
	n.waitUntil(fmt.Sprint("a link to ", to), func() bool { l = n.links[to]; return l != nil && !l.isClosed() })
	return l
}

func (n *node) takeFrames(count int) (frames [][]byte) {
	n.t.Helper()
	n.waitUntil(fmt.Sprint(count, " frames"), func() bool { return len(n.frames) >= count })
	n.mu.Lock()
	defer n.mu.Unlock()
	frames, n.frames = n.frames, nil
	return frames
}

func (n *node) waitForPeerError(expected error) (err error) {
	n.t.Helper()
	n.waitUntil(expected.Error(), func() bool {
		return slices.ContainsFunc(n.Peers(), func(p Peer) bool { err = p.Err; return errors.Is(err, expected) })
	})
	return err
}

func (n *node) waitForDisconnect(expected error) {
	n.t.Helper()
	n.waitUntil(expected.Error(), func() bool { return len(n.disconnects) > 0 && errors.Is(n.disconnects[0], expected) })
}

func (n *node) assertConnectCount(expected int) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.connectCount != expected {
		n.t.Errorf("process %d connected %d times, expected %d; links ended with %v", n.cfg.ID, n.connectCount, expected, n.disconnects)
	}
}

func waitForFullMesh(nodes ...*node) {
	for _, a := range nodes {
		a.t.Helper()
		for _, b := range nodes {
			if a != b {
				a.waitUntil(fmt.Sprint("this incarnation of ", b.cfg.ID), func() bool {
					l := a.links[b.cfg.ID]
					return l != nil && !l.isClosed() && l.Incarnation() == b.cfg.Incarnation
				})
			}
		}
	}
}

func assertFrameArrives(from, to *node) {
	from.t.Helper()
	l := from.waitForLink(to.cfg.ID)
	l.Queue([]byte("hel"), []byte("lo"))
	l.Flush()
	if actual := to.takeFrames(1); string(actual[0]) != "hello" {
		from.t.Fatalf("got %q", actual)
	}
}

// startPair links processes 1 and 2, over loopback TCP unless cfg has a Network.
func startPair(t *testing.T, cfg Config) (a, b *node) {
	t.Helper()
	cfg.ID, cfg.Listen = 1, "127.0.0.1:0"
	a = startNode(t, cfg)
	cfg.ID, cfg.Peers = 2, addressMap{1: a.Addr()}
	b = startNode(t, cfg)
	waitForFullMesh(a, b)
	return a, b
}

// testNetwork is an in-memory network in fake time, where process 3 is at "n3:1".
type testNetwork struct {
	*transport.Memory
	t *testing.T
}

func runInFakeTime(t *testing.T, run func(*testing.T, testNetwork)) {
	synctest.Test(t, func(t *testing.T) { run(t, testNetwork{transport.NewMemory(), t}) })
}

func formatNodeAddress(id clock.ProcessID) string { return fmt.Sprintf("n%d:1", id) }

func (w testNetwork) newConfig(id clock.ProcessID, peers ...clock.ProcessID) Config {
	cfg := Config{ID: id, Listen: formatNodeAddress(id), Network: w.Memory, Peers: addressMap{}}
	for _, other := range peers {
		cfg.Peers[other] = formatNodeAddress(other)
	}
	return cfg
}

func (w testNetwork) startNode(id clock.ProcessID, peers ...clock.ProcessID) *node {
	return startNode(w.t, w.newConfig(id, peers...))
}

// assertTakesAtMost fails unless run takes at most limit of fake time.
func (w testNetwork) assertTakesAtMost(limit time.Duration, run func()) {
	w.t.Helper()
	startedAt := time.Now()
	run()
	if elapsed := time.Since(startedAt); elapsed > limit {
		w.t.Errorf("took %v, expected at most %v", elapsed, limit)
	}
}

// handlerFuncs is a Handler made of functions.
type handlerFuncs struct {
	connected func(*Link)
	received  func(*Link, [][]byte)
}

func (h handlerFuncs) Connected(l *Link)                 { h.connected(l) }
func (h handlerFuncs) Received(l *Link, frames [][]byte) { h.received(l, frames) }
func (h handlerFuncs) Refused(clock.ProcessID)           {}
func (h handlerFuncs) Disconnected(*Link, error)         {}

func startWithHandler(tb testing.TB, cfg Config, h handlerFuncs) *Mesh {
	cfg.Handler = h
	m, err := Open(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = m.Close() })
	m.Start()
	return m
}
