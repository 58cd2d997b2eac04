package sim

import (
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// network behaves as TCP does. A connection keeps its order, holds its bytes while
// the path is cut, and is opened and closed at each end at a different time.
type network struct {
	sim        *simulation
	codec      wire.Codec
	cuts       map[path]int // how many faults block it
	dialing    map[path]bool
	blocked    []*endpoint // they wait for a cut to end
	lastSerial int
}

type path struct{ from, to clock.ProcessID }

// endpoint is one end of a connection. It implements [driver.Link].
type endpoint struct {
	host        *Host
	remote      *endpoint
	serial      int
	inbox       []packet
	isScheduled bool
	isClosed    bool
	hasActivity bool
}

// packet is a frame, or else the connection's opening or closing.
type packet struct {
	at            time.Duration
	frame         wire.Frame
	opens, closes bool
}

func (n *network) init(s *simulation) {
	*n = network{sim: s, cuts: map[path]int{}, dialing: map[path]bool{}}
}

// dial connects two machines as soon as it can.
func (n *network) dial(a, b *machine) {
	pair := path{min(a.id, b.id), max(a.id, b.id)}
	if !n.dialing[pair] {
		n.dialing[pair] = true
		n.sim.schedule(n.sim.drawDelay(3*n.sim.scenario.linkDelay), nil, func() { n.tryDial(pair, a, b) })
	}
}

func (n *network) tryDial(pair path, a, b *machine) {
	s := n.sim
	isCut := n.cuts[path{a.id, b.id}]+n.cuts[path{b.id, a.id}] > 0
	if a.host != nil && b.host != nil && (isCut || !a.host.Running() || !b.host.Running()) {
		s.schedule(s.drawDelay(tickInterval), nil, func() { n.tryDial(pair, a, b) })
		return
	}
	n.dialing[pair] = false
	if a.host == nil || b.host == nil { // its next start dials again
		if dialer := a.host; dialer != nil && !isCut {
			s.schedule(0, dialer, func() { dialer.driver.Step(func(e *engine.Engine) { e.DialRefused(b.id) }) })
		}
		return
	}
	n.lastSerial++
	local := &endpoint{host: a.host, serial: n.lastSerial}
	local.remote = &endpoint{host: b.host, serial: n.lastSerial, remote: local}
	local.post(packet{opens: true})
	local.remote.post(packet{opens: true})
}

// cut drops all packets on some paths for a time.
func (n *network) cut(paths []path, duration time.Duration) {
	n.sim.logf(0, "cut %v for %v", paths, duration)
	for _, p := range paths {
		n.cuts[p]++
	}
	n.sim.schedule(duration, nil, func() {
		for _, p := range paths {
			n.cuts[p] = max(0, n.cuts[p]-1)
		}
		n.resume()
	})
}

func (n *network) healAll() {
	clear(n.cuts)
	n.resume()
}

func (n *network) resume() {
	blocked := n.blocked
	n.blocked = nil
	for _, e := range blocked {
		e.isScheduled = false
		e.scheduleReceive()
	}
}

func (e *endpoint) Peer() clock.ProcessID      { return e.remote.host.id }
func (e *endpoint) Incarnation() uint64        { return e.remote.host.incarnation }
func (e *endpoint) PeerTimeout() time.Duration { return Timeout }
func (e *endpoint) Flush()                     {}

func (e *endpoint) QueueFrame(frame wire.Frame, codec *wire.Codec) {
	s := e.host.sim
	if e.isClosed {
		return
	}
	if s.scenario.encodesFrames || s.corruptFrame != nil {
		encoded := slices.Concat(codec.Encode(frame, wire.MaxVersion))
		if s.corruptFrame != nil {
			s.corruptFrame(s.rand, encoded)
		}
		decoded, err := s.network.codec.Decode(encoded)
		if err == nil {
			frame = decoded
		} else if s.corruptFrame == nil {
			e.host.Failf("it sends a frame that cannot be decoded: %v", err)
		}
	}
	e.remote.post(packet{frame: frame})
}

// Close ends the connection at this end, which then dials again.
func (e *endpoint) Close() { e.close(e.host.sim.withChance(0.5)) }

func (e *endpoint) close(isReset bool) {
	if e.isClosed {
		return
	}
	h := e.host
	h.Logf("link to n%d is down", e.Peer())
	e.signalClose(isReset)
	h.sim.schedule(0, h, func() { h.driver.LinkDown(e) })
	h.sim.network.dial(h.machine, e.remote.host.machine)
}

// signalClose notifies the remote end, after all frames in flight or, for a reset, only some.
func (e *endpoint) signalClose(isReset bool) {
	e.isClosed = true
	e.inbox = nil
	e.host.links[e.Peer()] = nil
	if inbox := e.remote.inbox; isReset && len(inbox) > 1 {
		e.remote.inbox = inbox[:1+e.host.sim.rand.IntN(len(inbox))]
	}
	e.remote.post(packet{closes: true})
}

func (e *endpoint) takeActivity() bool {
	hasActivity := e.hasActivity
	e.hasActivity = false
	return hasActivity
}

// post sends a packet to this end.
func (e *endpoint) post(p packet) {
	if s := e.host.sim; !e.isClosed && !e.host.isDead {
		p.at = s.now + s.drawDelay(s.scenario.linkDelay) + e.host.extraLinkDelay + e.remote.host.extraLinkDelay
		e.inbox = append(e.inbox, p)
		e.scheduleReceive()
	}
}

func (e *endpoint) scheduleReceive() {
	if s := e.host.sim; !e.isScheduled && len(e.inbox) > 0 {
		e.isScheduled = true
		s.schedule(max(0, e.inbox[0].at-s.now), e.host, e.receive)
	}
}

// receive passes all arrived frames to the node.
func (e *endpoint) receive() {
	h, s := e.host, e.host.sim
	if s.network.cuts[path{e.Peer(), h.id}] > 0 {
		s.network.blocked = append(s.network.blocked, e)
		return
	}
	var frames []wire.Frame
	isClosing := false
	for len(e.inbox) > 0 && e.inbox[0].at <= s.now {
		p := e.inbox[0]
		e.inbox = e.inbox[1:]
		switch {
		case p.opens:
			e.open()
		case p.closes:
			isClosing = true
		default:
			s.traceFrame(h.id, e.Peer(), p.frame)
			frames = append(frames, p.frame)
		}
	}
	if len(frames) > 0 {
		e.hasActivity = true
		h.driver.Receive(e, frames)
	}
	if isClosing {
		e.close(false)
	}
	e.isScheduled = false
	e.scheduleReceive()
}

func (e *endpoint) open() {
	h, peer := e.host, e.Peer()
	if e.serial < h.linkSerials[peer] { // a newer connection has overtaken it
		e.isClosed = true
		e.inbox = nil
		return
	}
	if old := h.links[peer]; old != nil {
		old.signalClose(true)
	}
	h.Logf("link to n%d is up", peer)
	h.links[peer] = e
	h.linkSerials[peer] = e.serial
	h.driver.LinkUp(e)
}
