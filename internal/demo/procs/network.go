package procs

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/transport"
)

// maxDelayedWrites bounds a connection's delayed writes. A further Write blocks.
const maxDelayedWrites = 1024

// network is a TCP network that can be paused in both directions, and can delay what it sends.
type network struct {
	listener net.Listener
	delay    atomic.Int64 // a time.Duration

	mu      sync.Mutex
	resumed chan struct{} // nil unless paused
}

func (n *network) setPaused(paused bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if paused && n.resumed == nil {
		n.resumed = make(chan struct{})
	} else if !paused && n.resumed != nil {
		close(n.resumed)
		n.resumed = nil
	}
}

func (n *network) Listen(string) (net.Listener, error) { return listener{n.listener, n}, nil }

func (n *network) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	return n.wrapConn(transport.TCP{}.Dial(ctx, from, to))
}

func (n *network) wrapConn(c net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	closed := make(chan struct{})
	wrapped := &conn{Conn: c, network: n, closed: closed, close: sync.OnceFunc(func() { close(closed) })}
	wrapped.delayed = make(chan delayedWrite, maxDelayedWrites)
	go wrapped.writeDelayed()
	return wrapped, nil
}

type listener struct {
	net.Listener
	network *network
}

func (l listener) Accept() (net.Conn, error) { return l.network.wrapConn(l.Listener.Accept()) }

type conn struct {
	net.Conn
	network *network
	closed  chan struct{}
	close   func()

	delayed chan delayedWrite
	// delayedCount includes the write in progress. Write bypasses the queue only at 0, which keeps the order.
	delayedCount atomic.Int32
}

type delayedWrite struct {
	data []byte
	due  time.Time
}

func (c *conn) waitUntilResumed() {
	c.network.mu.Lock()
	resumed := c.network.resumed
	c.network.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-c.closed:
		}
	}
}

func (c *conn) Read(p []byte) (int, error) {
	defer c.waitUntilResumed()
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	c.waitUntilResumed()
	delay := time.Duration(c.network.delay.Load())
	if delay == 0 && c.delayedCount.Load() == 0 {
		return c.Conn.Write(p)
	}
	c.delayedCount.Add(1)
	select {
	case c.delayed <- delayedWrite{bytes.Clone(p), time.Now().Add(delay)}:
		return len(p), nil
	case <-c.closed:
		return 0, net.ErrClosed
	}
}

// writeDelayed performs each delayed write when it is due, until the connection closes.
func (c *conn) writeDelayed() {
	for {
		select {
		case write := <-c.delayed:
			time.Sleep(time.Until(write.due))
			_, err := c.Conn.Write(write.data)
			if err != nil {
				_ = c.Close()
			}
			c.delayedCount.Add(-1)
		case <-c.closed:
			return
		}
	}
}

func (c *conn) Close() error {
	c.close()
	return c.Conn.Close()
}
