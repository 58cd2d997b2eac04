package mesh

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// maxPendingHandshakes is how many accepted connections may be unauthenticated.
// It lets every peer reconnect at once without evicting another.
const maxPendingHandshakes = maxCorePeers + MaxLeaves

func (m *Mesh) acceptLoop() {
	for {
		conn, err := m.listener.Accept()
		if err == nil {
			raw := &rawConn{Conn: conn}
			m.pending.add(raw)
			m.goroutines.Go(func() { m.handleAccepted(raw) })
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select { // most likely out of file descriptors
		case <-time.After(m.cfg.Timeout / 4):
			m.log.Warn("cannot accept a connection", zap.Error(err))
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Mesh) handleAccepted(raw *rawConn) {
	stop := closeOnCancel(m.ctx, raw)
	conn, err := m.exchangeHellosAsAcceptor(raw)
	m.pending.remove(raw)
	stop()
	switch {
	case err != nil:
		_ = raw.Close()
		// At a higher level, anyone who can reach the port could fill the log.
		m.log.Debug("rejected a connection", zap.Stringer("from", raw.RemoteAddr()), zap.Error(err))
	case conn.remote.gossip:
		m.discovery.serveStream(conn)
	default:
		_ = m.establishLink(conn) // the dialer reports a failure
	}
}

// pendingHandshakes holds the unauthenticated connections, oldest first.
//
// When it is full it evicts an old one. Rejecting the new one instead would let
// idle connections block real peers.
type pendingHandshakes struct {
	mu    sync.Mutex
	conns []*rawConn
}

func (p *pendingHandshakes) add(conn *rawConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) == maxPendingHandshakes {
		// A peer sends as soon as it connects, so idle connections are evicted
		// first. The newer half may only seem idle because it has not been read yet.
		isIdle := func(c *rawConn) bool { return c.bytesRead.Load() == 0 }
		index := max(0, slices.IndexFunc(p.conns[:maxPendingHandshakes/2], isIdle))
		_ = p.conns[index].Close()
		p.conns = slices.Delete(p.conns, index, index+1)
	}
	p.conns = append(p.conns, conn)
}

func (p *pendingHandshakes) remove(conn *rawConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(other *rawConn) bool { return other == conn })
}
