package transport

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// windowSize is how many unread bytes one direction holds before Write blocks.
	windowSize = 4 << 20
	// packetOverhead counts against the window, to bound a flood of tiny writes.
	packetOverhead = 64
	maxPacket      = 64 << 10
	// packetsPerSecond sets the packet size on a link with limited bandwidth.
	packetsPerSecond = 200
)

// packet is part of one write. One without data marks the end of the stream.
type packet struct {
	data []byte
	due  time.Time
}

// stream is one direction of a connection. Packets arrive strictly in order,
// so one that is due early waits for those before it.
type stream struct {
	route
	packets   []packet
	arrived   int       // how many of packets may be read
	size      int       // the part of the window in use
	busyUntil time.Time // when a slow link will have sent all it was given
	eof       bool      // the end has arrived
	isReset   bool
}

// deliverDuePackets makes the due packets readable, and returns when the next is
// due, or zero if that does not depend on time.
func (m *Memory) deliverDuePackets(s *stream) time.Time {
	if s.arrived == len(s.packets) || m.isCut(s.route) {
		return time.Time{}
	}
	for now := time.Now(); s.arrived < len(s.packets); s.arrived++ {
		p := s.packets[s.arrived]
		if p.due.After(now) {
			return p.due
		}
		s.eof = p.data == nil
	}
	return time.Time{}
}

// sendPacket sends one packet from the start of b, and returns its length.
func (m *Memory) sendPacket(s *stream, b []byte) int {
	n := min(len(b), maxPacket)
	sent := time.Now()
	if rate := m.getLink(s.route).BytesPerSecond; rate > 0 {
		n = min(n, max(1, rate/packetsPerSecond))
		if s.busyUntil.After(sent) {
			sent = s.busyUntil
		}
		sent = sent.Add(time.Duration(n) * time.Second / time.Duration(rate))
		s.busyUntil = sent
	}
	s.packets = append(s.packets, packet{bytes.Clone(b[:n]), sent.Add(m.sampleLatency(s.route))})
	s.size += n + packetOverhead
	return n
}

// readArrived moves bytes that have arrived into b.
func (s *stream) readArrived(b []byte) (n int) {
	for n < len(b) && s.arrived > 0 && s.packets[0].data != nil {
		p := &s.packets[0]
		copied := copy(b[n:], p.data)
		n += copied
		p.data = p.data[copied:]
		if len(p.data) == 0 {
			*p = packet{}
			s.packets = s.packets[1:]
			s.arrived--
			s.size -= packetOverhead
		}
	}
	s.size -= n
	return n
}

// conn is one end of a connection on a Memory.
type conn struct {
	network *Memory
	wake    *sync.Cond // shared by both ends
	in, out *stream

	closed, writing             bool
	readDeadline, writeDeadline time.Time
}

func (c *conn) Read(b []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		if err := c.checkUsable(c.readDeadline); err != nil {
			return 0, newOpError("read", c.out.to, err)
		}
		next := c.network.deliverDuePackets(c.in)
		n := c.in.readArrived(b)
		if n > 0 || len(b) == 0 {
			c.wake.Broadcast()
			return n, nil
		}
		if c.in.eof {
			return 0, io.EOF
		}
		c.waitForChange(next, c.readDeadline)
	}
}

func (c *conn) Write(b []byte) (n int, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	// Concurrent writes are serialized, so that their bytes do not interleave.
	for c.writing {
		c.wake.Wait()
	}
	c.writing = true
	defer c.wake.Broadcast()
	defer func() { c.writing = false }()
	for {
		next := c.network.deliverDuePackets(c.in)
		err = c.checkUsable(c.writeDeadline)
		if err == nil && c.in.eof {
			err = errReset
		}
		if err != nil {
			return n, newOpError("write", c.out.to, err)
		}
		for n < len(b) && c.out.size < windowSize {
			n += c.network.sendPacket(c.out, b[n:])
			c.wake.Broadcast()
		}
		if n == len(b) {
			return n, nil
		}
		c.waitForChange(next, c.writeDeadline)
	}
}

func (c *conn) checkUsable(deadline time.Time) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.in.isReset:
		return errReset
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

// waitForChange blocks until something changes or either time comes. A zero time is ignored.
func (c *conn) waitForChange(until, deadline time.Time) {
	if until.IsZero() || !deadline.IsZero() && deadline.Before(until) {
		until = deadline
	}
	if !until.IsZero() {
		defer time.AfterFunc(time.Until(until), func() { c.update(func() {}) }).Stop()
	}
	c.wake.Wait()
}

func (c *conn) update(apply func()) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	apply()
	c.wake.Broadcast()
}

func (c *conn) reset() {
	for _, s := range []*stream{c.in, c.out} {
		// Not *s = stream{...}, because the route is read without the lock.
		s.packets = nil
		s.arrived = 0
		s.size = 0
		s.eof = false
		s.isReset = true
	}
	delete(c.network.conns, c)
	c.wake.Broadcast()
}

// Close sends the end of the stream, which is delayed and cut like any byte.
func (c *conn) Close() error {
	c.update(func() {
		if !c.closed {
			c.closed = true
			c.network.sendPacket(c.out, nil)
			delete(c.network.conns, c)
		}
	})
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return address(c.out.from) }
func (c *conn) RemoteAddr() net.Addr { return address(c.out.to) }

func (c *conn) SetDeadline(t time.Time) error {
	c.update(func() { c.readDeadline, c.writeDeadline = t, t })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.update(func() { c.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.update(func() { c.writeDeadline = t })
	return nil
}
