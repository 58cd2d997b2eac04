package transport

import "net"

// backlog is how many connections may wait for Accept. Further dials fail.
const backlog = 1024

type listener struct {
	network *Memory
	addr    string
	pending chan *conn
}

func (l *listener) Addr() net.Addr { return address(l.addr) }

func (l *listener) Accept() (net.Conn, error) {
	if c, ok := <-l.pending; ok {
		return c, nil
	}
	return nil, newOpError("accept", l.addr, net.ErrClosed)
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if l.network.listeners[l.addr] != l {
		return
	}
	delete(l.network.listeners, l.addr)
	close(l.pending)
	for c := range l.pending {
		c.reset()
	}
}

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

func newOpError(op, addr string, err error) error {
	return &net.OpError{Op: op, Net: "memory", Addr: address(addr), Err: err}
}
