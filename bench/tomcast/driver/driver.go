// Package driver connects the workload to tomcast's public API.
package driver

import (
	"context"
	"net"

	"github.com/tomcast/tomcast/bench/workload"
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
)

// ID returns the process ID of a node that the workload numbers from 0.
func ID(node int) clock.ProcessID { return clock.ProcessID(node + 1) }

// Config returns a node's defaults. Without a directory it is in memory.
func Config(node int, addresses []string, dir string) tomcast.Config {
	peers := map[clock.ProcessID]string{}
	for i, address := range addresses {
		peers[ID(i)] = address
	}
	return tomcast.Config{ID: ID(node), Peers: peers, Dir: dir, InMemory: dir == ""}
}

// Network is one node's side of a [workload.Network].
type Network struct {
	Shared *workload.Network
	Node   int
}

// Listen binds address.
func (n Network) Listen(address string) (net.Listener, error) {
	return n.Shared.Listen(n.Node, address)
}

// Dial connects to an address.
func (n Network) Dial(ctx context.Context, _, to string) (net.Conn, error) {
	return n.Shared.Dial(ctx, n.Node, to)
}

// Node is a [workload.Node].
type Node struct{ Node *tomcast.Node }

var _ workload.Node[tomcast.Pending] = Node{}

// Send queues a message.
func (n Node) Send(payload []byte) (tomcast.Pending, error) {
	return n.Node.Send(context.Background(), payload)
}

// Wait waits for its delivery.
func (Node) Wait(p tomcast.Pending) error {
	_, err := p.Wait(context.Background())
	return err
}

// Call multicasts a message.
func (n Node) Call(payload []byte) error {
	_, err := n.Node.Multicast(context.Background(), payload)
	return err
}
