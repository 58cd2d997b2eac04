package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"io"
)

// rejectReason is why a connection will not become a link. Its values are sent in a hello.
type rejectReason uint8

const (
	notRejected rejectReason = iota
	rejectAlreadyLinked
	rejectDuplicateID
	rejectVersion
	rejectTLSRequired
	rejectTLSUnexpected
	rejectWrongID
	rejectApplication
	rejectPeerLimit
	rejectBothLeaves
)

// rejection is a node's answer to a hello. The zero value accepts.
type rejection struct {
	reason rejectReason
	// other is the node that already has the ID, for rejectDuplicateID, or a core
	// node to dial instead, if one is known, for rejectBothLeaves.
	other peerAddress
}

// These end a handshake, but are not failures.
var (
	errAlreadyLinked = errors.New("another connection to the peer became the link first")
	errBothLeaves    = errors.New("both nodes are leaves")
)

// toError describes the rejection of a connection between the senders of local
// and remote. It is nil for notRejected.
func (r rejection) toError(local, remote hello) error {
	switch r.reason {
	case notRejected:
		return nil
	case rejectAlreadyLinked:
		return errAlreadyLinked
	case rejectBothLeaves:
		return errBothLeaves
	case rejectDuplicateID:
		return fmt.Errorf("%w: another process %d is already running at %s", ErrDuplicateID, r.other.id, cmp.Or(r.other.addr, "an unadvertised address"))
	case rejectVersion:
		return fmt.Errorf("%w: process %d supports versions %d to %d and process %d supports %d to %d",
			ErrVersion, local.from, local.minVersion, local.maxVersion, remote.from, remote.minVersion, remote.maxVersion)
	case rejectTLSRequired:
		return fmt.Errorf("%w: the other node uses a secret or TLS and this one has none", ErrAuth)
	case rejectTLSUnexpected:
		return fmt.Errorf("%w: this node uses a secret or TLS and the other has none", ErrAuth)
	case rejectWrongID:
		return fmt.Errorf("%w: expected process %d and reached process %d", ErrWrongPeer, local.to, remote.from)
	case rejectApplication:
		return fmt.Errorf("%w: process %d runs the application %+q and process %d runs %+q",
			ErrWrongPeer, local.from, local.application, remote.from, remote.application)
	case rejectPeerLimit:
		return fmt.Errorf("%w: a node links to at most %d leaves and %d other nodes", ErrPeerLimit, MaxLeaves, maxCorePeers)
	}
	return fmt.Errorf("process %d rejected the connection with reason code %d", remote.from, r.reason)
}

// rejectConnection sends reply with a rejection, and waits for the dialer to close.
func rejectConnection(conn io.ReadWriter, reply hello, rejectCause rejection) {
	reply.rejection = rejectCause
	if writeHello(conn, reply) == nil {
		drainUntilClosed(conn)
	}
}

// misdirectedResponse is sent to an HTTP client that was given the peer port by mistake.
const misdirectedResponse = "HTTP/1.1 421 This port is for peers; clients use the node's HTTP address\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

func rejectHTTPClient(conn io.ReadWriter) {
	if _, err := io.WriteString(conn, misdirectedResponse); err == nil {
		drainUntilClosed(conn)
	}
}

// drainUntilClosed lets a rejected dialer read the reason. Closing with unread
// bytes would reset the connection, and could discard the reply.
func drainUntilClosed(conn io.Reader) { _, _ = io.CopyN(io.Discard, conn, 16<<10) }
