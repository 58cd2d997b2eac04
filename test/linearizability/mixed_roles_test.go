package linearizability

import (
	"context"
	"net"
	"time"

	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// In mixedRolesMode one voter has slow links, so that the view excludes it, and a fourth process is a non-voter.
const (
	mixedRolesMode = "mixed-roles"
	distantID      = 3
	nonVoterID     = 4
	writeDelay     = 20 * time.Millisecond
)

func configureMixedRoles(config *tomcast.Config) {
	delete(config.Peers, nonVoterID)
	switch config.ID {
	case distantID:
		config.Network = slowNetwork{config.Network}
	case nonVoterID:
		config.ID = 0
		config.NonVoter = true
	}
}

type (
	slowNetwork  struct{ transport.Network }
	slowListener struct{ net.Listener }
	slowConn     struct{ net.Conn }
)

func (n slowNetwork) Listen(address string) (net.Listener, error) {
	listener, err := n.Network.Listen(address)
	return slowListener{listener}, err
}

func (n slowNetwork) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	conn, err := n.Network.Dial(ctx, from, to)
	return slowConn{conn}, err
}

func (l slowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return slowConn{conn}, err
}

func (c slowConn) Write(p []byte) (int, error) {
	time.Sleep(writeDelay)
	return c.Conn.Write(p)
}
