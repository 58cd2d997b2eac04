package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

var (
	errInUse   = errors.New("address already in use")
	errBacklog = errors.New("the listener's backlog is full")
	errCrashed = errors.New("the dialing address has crashed")
	errReset   = errors.New("connection reset")
)

// Memory is a Network inside one process, with faults that a test turns on and
// off. Any string is an address, and nodes on it need no secret. It works
// inside a testing/synctest bubble if it is created there.
//
// Like TCP, it never drops, repeats or reorders the bytes of a connection.
type Memory struct {
	mu        sync.Mutex // guards all connections too
	listeners map[string]*listener
	conns     map[*conn]struct{}
	lastPort  int

	delay    time.Duration
	shapes   map[route]Link
	cuts     map[route]bool
	isolated map[string]bool
	crashed  map[string]bool
	changed  chan struct{} // closed and replaced when a fault changes
	jitter   *rand.Rand
}

type route struct{ from, to string }

// Link describes one direction between two addresses. The zero value is instant.
type Link struct {
	// Delay is how long each byte takes to arrive.
	Delay time.Duration
	// Jitter is the most that is added to Delay, at random. Order is kept.
	Jitter time.Duration
	// BytesPerSecond limits each connection. Zero means no limit.
	BytesPerSecond int
}

// NewMemory returns a network with no delay and no faults.
func NewMemory() *Memory {
	return &Memory{
		listeners: map[string]*listener{},
		conns:     map[*conn]struct{}{},
		shapes:    map[route]Link{},
		cuts:      map[route]bool{},
		isolated:  map[string]bool{},
		crashed:   map[string]bool{},
		changed:   make(chan struct{}),
		jitter:    rand.New(rand.NewPCG(1, 1)),
	}
}

// SetDelay sets the one-way delay of every link that has no Shape. Like Shape,
// it applies to bytes written from now on.
func (m *Memory) SetDelay(d time.Duration) { m.applyChange(func() { m.delay = d }) }

// Shape sets the delay and bandwidth from one address to another.
func (m *Memory) Shape(from, to string, l Link) {
	m.applyChange(func() { m.shapes[route{from, to}] = l })
}

// Cut stalls bytes and dials between a and b until Heal. As with dropped
// packets, neither side is notified.
func (m *Memory) Cut(a, b string) {
	m.applyChange(func() { m.cuts[route{a, b}], m.cuts[route{b, a}] = true, true })
}

// CutOneWay stalls bytes in one direction. Dials stall in both, since a dial
// needs a reply.
func (m *Memory) CutOneWay(from, to string) { m.applyChange(func() { m.cuts[route{from, to}] = true }) }

// Isolate cuts addr off from every other address.
func (m *Memory) Isolate(addr string) { m.applyChange(func() { m.isolated[addr] = true }) }

// Heal ends every cut, and lets the stalled bytes through. Delays and crashes stay.
func (m *Memory) Heal() {
	m.applyChange(func() {
		clear(m.cuts)
		clear(m.isolated)
	})
}

// Crash resets the connections of addr, losing the bytes in flight, and
// closes its listener. Dials to and from addr fail until it is listened on
// again, so close the crashed node before restarting it.
func (m *Memory) Crash(addr string) {
	m.applyChange(func() {
		m.crashed[addr] = true
		if l := m.listeners[addr]; l != nil {
			l.close()
		}
		for c := range m.conns {
			if c.out.from == addr || c.out.to == addr {
				c.reset()
			}
		}
	})
}

// applyChange alters the faults. Bytes that were due before it are not affected.
func (m *Memory) applyChange(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.conns {
		m.deliverDuePackets(c.in)
		c.wake.Broadcast()
	}
	apply()
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *Memory) isCut(r route) bool {
	return m.cuts[r] || r.from != r.to && (m.isolated[r.from] || m.isolated[r.to])
}

func (m *Memory) getLink(r route) Link {
	if l, ok := m.shapes[r]; ok {
		return l
	}
	return Link{Delay: m.delay}
}

// sampleLatency returns a random one-way delay along r.
func (m *Memory) sampleLatency(r route) time.Duration {
	l := m.getLink(r)
	if l.Jitter > 0 {
		return l.Delay + time.Duration(m.jitter.Int64N(int64(l.Jitter)))
	}
	return l.Delay
}

// Listen binds addr. If it ends in ":0", a free port replaces the 0.
func (m *Memory) Listen(addr string) (net.Listener, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if host, anyPort := strings.CutSuffix(addr, ":0"); anyPort {
		for taken := true; taken; taken = m.listeners[addr] != nil {
			m.lastPort++
			addr = host + ":" + strconv.Itoa(49151+m.lastPort)
		}
	}
	if m.listeners[addr] != nil {
		return nil, newOpError("listen", addr, errInUse)
	}
	l := &listener{network: m, addr: addr, pending: make(chan *conn, backlog)}
	m.listeners[addr] = l
	delete(m.crashed, addr)
	return l, nil
}

// Dial connects from to to, which takes one round trip. If nothing listens at to,
// the error wraps syscall.ECONNREFUSED.
func (m *Memory) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	forward, reverse := route{from, to}, route{to, from}
	m.mu.Lock()
	defer m.mu.Unlock()
	replyTime := time.Now().Add(m.sampleLatency(forward) + m.sampleLatency(reverse))
	for ctx.Err() == nil {
		var timer <-chan time.Time
		if remaining := time.Until(replyTime); remaining > 0 {
			timer = time.After(remaining)
		} else if !m.isCut(forward) && !m.isCut(reverse) {
			return m.connect(forward)
		}
		changed := m.changed
		m.mu.Unlock()
		select {
		case <-timer:
		case <-changed:
		case <-ctx.Done():
		}
		m.mu.Lock()
	}
	return nil, newOpError("dial", to, ctx.Err())
}

func (m *Memory) connect(r route) (net.Conn, error) {
	l := m.listeners[r.to]
	switch {
	case m.crashed[r.from]:
		return nil, newOpError("dial", r.to, errCrashed)
	case l == nil:
		return nil, newOpError("dial", r.to, syscall.ECONNREFUSED)
	case len(l.pending) == backlog:
		return nil, newOpError("dial", r.to, errBacklog)
	}
	forward, reverse := &stream{route: r}, &stream{route: route{r.to, r.from}}
	wake := sync.NewCond(&m.mu)
	client := &conn{network: m, wake: wake, in: reverse, out: forward}
	server := &conn{network: m, wake: wake, in: forward, out: reverse}
	m.conns[client], m.conns[server] = struct{}{}, struct{}{}
	l.pending <- server
	return client, nil
}
