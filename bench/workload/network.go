package workload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
)

// Network is loopback TCP that can delay its links and kill a node's sockets.
// Without a delay its connections are not wrapped, and have no overhead.
type Network struct {
	// Addresses has a free address for each node, and ForwardAddresses a second
	// one, for a system whose followers forward messages on a separate connection.
	Addresses, ForwardAddresses []string
	delay                       time.Duration
	routes                      map[string]string

	mu      sync.Mutex
	sockets map[int][]io.Closer
	killed  map[int]bool
}

// NewNetwork returns a network of nodeCount nodes, with a one-way delay.
func NewNetwork(nodeCount int, delay time.Duration) (*Network, error) {
	addresses, err := findFreeAddresses(2 * nodeCount)
	if err != nil {
		return nil, err
	}
	n := NewRoutedNetwork(addresses[:nodeCount], addresses[nodeCount:], nil)
	n.delay = delay
	return n, nil
}

// NewRoutedNetwork returns a network on which a dial of an address in routes
// connects to routes[address] instead.
func NewRoutedNetwork(addresses, forwardAddresses []string, routes map[string]string) *Network {
	return &Network{Addresses: addresses, ForwardAddresses: forwardAddresses, routes: routes, sockets: map[int][]io.Closer{}, killed: map[int]bool{}}
}

// findFreeAddresses searches below the ephemeral ports, so that no outgoing
// connection takes a port before its node binds it.
func findFreeAddresses(count int) ([]string, error) {
	const firstPort, portCount = 10000, 10000
	var addresses []string
	offset := rand.IntN(portCount)
	for i := range portCount {
		address := "127.0.0.1:" + strconv.Itoa(firstPort+(offset+i)%portCount)
		probe, err := net.Listen("tcp", address)
		if err != nil {
			continue
		}
		probe.Close()
		addresses = append(addresses, address)
		if len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, errors.New("too few free ports from 10000 to 19999")
}

// Listen binds an address for a node.
func (n *Network) Listen(node int, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return listener{l, n, node}, n.registerSocket(node, l)
}

// Dial connects a node to an address.
func (n *Network) Dial(ctx context.Context, node int, address string) (net.Conn, error) {
	n.mu.Lock()
	killed := n.killed[node]
	n.mu.Unlock()
	if killed {
		return nil, net.ErrClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", cmp.Or(n.routes[address], address))
	if err != nil {
		return nil, err
	}
	return n.wrapConn(node, conn)
}

// Kill does to a node's sockets what the kernel does after kill -9: it closes
// them all, without a message from the node, and the node cannot open another.
func (n *Network) Kill(node int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.killed[node] = true
	for _, socket := range n.sockets[node] {
		socket.Close()
	}
}

func (n *Network) registerSocket(node int, socket io.Closer) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.killed[node] {
		socket.Close()
		return net.ErrClosed
	}
	n.sockets[node] = append(n.sockets[node], socket)
	return nil
}

func (n *Network) wrapConn(node int, conn net.Conn) (net.Conn, error) {
	if err := n.registerSocket(node, conn); err != nil {
		return nil, err
	}
	if n.delay == 0 {
		return conn, nil
	}
	d := &delayedConn{Conn: conn, delay: n.delay, queue: make(chan packet, 1024)}
	d.open, d.close = context.WithCancel(context.Background())
	go d.forward()
	return d, nil
}

type listener struct {
	net.Listener
	network *Network
	node    int
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.network.wrapConn(l.node, conn)
}

// delayedConn delays each write without blocking the writer.
type delayedConn struct {
	net.Conn
	delay time.Duration
	queue chan packet
	open  context.Context
	close context.CancelFunc
}

// A packet without data represents the close, which must not overtake the data.
type packet struct {
	due  time.Time
	data []byte
}

func (d *delayedConn) Write(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	if err := d.enqueue(bytes.Clone(b)); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (d *delayedConn) Close() error { return d.enqueue(nil) }

func (d *delayedConn) enqueue(data []byte) error {
	select {
	case d.queue <- packet{time.Now().Add(d.delay), data}:
		return nil
	case <-d.open.Done():
		return net.ErrClosed
	}
}

func (d *delayedConn) forward() {
	defer d.Conn.Close()
	defer d.close()
	for p := range d.queue {
		time.Sleep(time.Until(p.due))
		if _, err := d.Conn.Write(p.data); err != nil || p.data == nil {
			return
		}
	}
}
