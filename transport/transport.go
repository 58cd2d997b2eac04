// Package transport carries the links between the nodes of a group: [TCP] for
// real use, and [Memory], a network with faults, for tests.
//
// A node needs no set-up on loopback or on a Memory. Anywhere else it needs the
// group's secret (see [NewSecret]) or certificates of your own, and everything
// it sends is under mutual TLS.
package transport

import (
	"context"
	"net"
)

// Network makes reliable, ordered byte streams between addresses. Its
// connections must support deadlines.
type Network interface {
	// Listen binds addr. Port 0 asks for any free port.
	Listen(addr string) (net.Listener, error)
	// Dial connects to the listener at to. from is the address that the
	// dialer advertises. If nothing listens at to, the error should wrap
	// syscall.ECONNREFUSED, which indicates to a node that the peer is not running.
	Dial(ctx context.Context, from, to string) (net.Conn, error)
}

// TCP is the default Network. Addresses are "host:port", where the host is a
// name, an IPv4 address or a bracketed IPv6 address. Names are resolved at
// every dial.
type TCP struct{}

// Listen binds addr.
func (TCP) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

// Dial connects to to, from whichever local address the system picks.
func (TCP) Dial(ctx context.Context, _, to string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to)
}
