package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/tomcast/tomcast/clock"
)

// A handshake has two steps. First the dialer and then the acceptor identify
// themselves. Then, for a link, the higher ID and then the lower ID confirm it.
//
// The lower ID confirms last, and only while it has no link to that peer. So when
// both dial at once, exactly one connection becomes a link, and the Handler never
// sees the other. Letting one side's dial replace the other's would break a link
// that was already in use.

// peerConn is a connection whose other end has identified itself.
type peerConn struct {
	net.Conn // TLS over raw, or raw itself
	raw      *rawConn
	remote   hello
	dialAddr string // where the peer can be dialed
}

// Close closes the connection without a TLS close_notify, which could block.
func (c *peerConn) Close() error { return c.raw.Close() }

func (m *Mesh) newHello(to clock.ProcessID) hello {
	return hello{
		helloIdentity: helloIdentity{
			from: m.cfg.ID, to: to, incarnation: m.cfg.Incarnation, addr: m.cfg.Advertise,
			minVersion: m.cfg.MinVersion, maxVersion: m.cfg.MaxVersion,
		},
		application: m.cfg.Application, timeout: m.cfg.Timeout, leaf: m.cfg.Leaf,
	}
}

// closeOnCancel closes conn when ctx ends, unless stop is called first.
func closeOnCancel(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// exchangeHellosAsDialer dials addr, sends local and validates the reply.
func (m *Mesh) exchangeHellosAsDialer(ctx context.Context, addr string, local hello) (_ *peerConn, err error) {
	if net.ParseIP(parseHost(addr)) != nil { // a host name is checked once it is resolved
		if err := m.checkPlaintextAddress(addr); err != nil {
			return nil, err
		}
	}
	deadline := time.Now().Add(m.handshakeTimeout())
	dialCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	socket, err := m.cfg.Network.Dial(dialCtx, m.sourceAddress(), addr)
	if err != nil {
		return nil, err
	}
	defer closeOnCancel(ctx, socket)()
	defer func() {
		if err != nil {
			_ = socket.Close()
		}
	}()
	if err := socket.SetDeadline(deadline); err != nil {
		return nil, err
	}
	conn := &peerConn{raw: &rawConn{Conn: socket}, dialAddr: addr}
	conn.Conn, err = m.startTLSClient(conn.raw, addr)
	if err != nil {
		return nil, err
	}
	if err := writeHello(conn, local); err != nil {
		return nil, err
	}
	conn.remote, err = readHello(conn)
	if err != nil {
		return nil, err
	}
	rejectCause := conn.remote.rejection
	switch {
	case rejectCause.reason == rejectBothLeaves:
		m.recordLeafRejection(local.to, rejectCause.other)
	case rejectCause.reason != notRejected:
	case conn.remote.from != local.to: // as when TCP connects a socket to itself
		rejectCause.reason = rejectWrongID
	default:
		rejectCause = m.validateHello(conn.remote)
	}
	return conn, rejectCause.toError(local, conn.remote)
}

// exchangeHellosAsAcceptor is the other side of exchangeHellosAsDialer.
func (m *Mesh) exchangeHellosAsAcceptor(raw *rawConn) (_ *peerConn, err error) {
	if err := raw.SetDeadline(time.Now().Add(m.handshakeTimeout())); err != nil {
		return nil, err
	}
	conn := &peerConn{raw: raw}
	conn.Conn, err = m.startTLSServer(raw)
	if err != nil {
		return nil, err
	}
	conn.remote, err = readHello(conn)
	local := m.newHello(conn.remote.from)
	switch {
	case errors.Is(err, errTLSClient):
		rejectConnection(conn, hello{}, rejection{reason: rejectTLSUnexpected})
	case errors.Is(err, errHTTPClient):
		rejectHTTPClient(conn)
	case errors.Is(err, ErrVersion):
		if conn.remote.to == m.cfg.ID {
			// Dialing it back puts the error in the log and in Peers, once, even if it is not configured.
			m.recordGossipedAddress(peerAddress{conn.remote.from, conn.remote.addr})
		}
		rejectConnection(conn, local, rejection{reason: rejectVersion})
	}
	if err != nil {
		return nil, err
	}
	if rejectCause := m.validateHello(conn.remote); rejectCause.reason != notRejected {
		rejectConnection(conn, local, rejectCause)
		return nil, fmt.Errorf("process %d, which dialed process %d: %w", conn.remote.from, conn.remote.to, rejectCause.toError(conn.remote, local))
	}
	conn.dialAddr = conn.remote.addr
	return conn, writeHello(conn, local)
}

// validateHello checks a peer's first hello against this node's configuration.
func (m *Mesh) validateHello(h hello) rejection {
	switch {
	case h.from == m.cfg.ID && h.incarnation != m.cfg.Incarnation:
		return rejection{rejectDuplicateID, peerAddress{m.cfg.ID, m.cfg.Advertise}}
	case h.to != m.cfg.ID || h.from == m.cfg.ID || h.from == 0:
		return rejection{reason: rejectWrongID}
	case h.application != m.cfg.Application:
		return rejection{reason: rejectApplication}
	case min(h.maxVersion, m.cfg.MaxVersion) < max(h.minVersion, m.cfg.MinVersion):
		return rejection{reason: rejectVersion}
	case m.cfg.Leaf && (h.leaf || h.gossip):
		return rejection{rejectBothLeaves, m.pickCoreAddress()}
	}
	return rejection{}
}

// establishLink runs the second step of the handshake. It turns conn into a
// link, or closes it and returns why.
func (m *Mesh) establishLink(conn *peerConn) error {
	stop := closeOnCancel(m.ctx, conn)
	confirm := m.confirmAsHigherID
	if m.cfg.ID < conn.remote.from {
		confirm = m.confirmAsLowerID
	}
	link, err := confirm(conn)
	stop()
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		_ = conn.Close()
		if link != nil {
			link.cancel(err)
		}
	}
	if link != nil {
		m.goroutines.Go(func() { m.serveLink(link) })
	}
	return err
}

func (m *Mesh) confirmAsLowerID(conn *peerConn) (*Link, error) {
	if err := m.readConfirmation(conn); err != nil {
		return nil, err
	}
	link, rejectCause := m.installLink(conn)
	return link, m.sendConfirmation(conn, rejectCause)
}

func (m *Mesh) confirmAsHigherID(conn *peerConn) (*Link, error) {
	m.mu.Lock()
	rejectCause := m.checkAdmission(conn.remote)
	m.mu.Unlock()
	if err := m.sendConfirmation(conn, rejectCause); err != nil {
		return nil, err
	}
	if err := m.readConfirmation(conn); err != nil {
		return nil, err
	}
	link, rejectCause := m.installLink(conn)
	if rejectCause.reason != notRejected {
		return nil, errAlreadyLinked
	}
	return link, nil
}

func (m *Mesh) readConfirmation(conn *peerConn) error {
	reply, err := readHello(conn)
	if err != nil {
		return err
	}
	return reply.rejection.toError(m.newHello(conn.remote.from), conn.remote)
}

func (m *Mesh) sendConfirmation(conn *peerConn, rejectCause rejection) error {
	err := writeHello(conn, hello{helloIdentity: helloIdentity{from: m.cfg.ID}, rejection: rejectCause})
	switch rejectCause.reason {
	case notRejected:
		return err
	case rejectDuplicateID:
		return errAlreadyLinked // the duplicate reports it
	}
	return rejectCause.toError(m.newHello(conn.remote.from), conn.remote)
}
