//go:build linux

package main

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/bench/workload"
)

// linkShape is the behaviour of each direction of each connection between two nodes.
type linkShape struct {
	delay          time.Duration
	bytesPerSecond int // 0 is unlimited
	// blocked forwards nothing and closes nothing, as when packets are dropped.
	blocked bool
}

// proxy forwards every connection between two nodes.
type proxy struct {
	// routes maps, for each node, its peers' addresses to the proxy's.
	routes []map[string]string
	shapes [][]atomic.Pointer[linkShape]
	ctx    context.Context
	close  context.CancelFunc
}

func startProxy(network *workload.Network) (*proxy, error) {
	nodeCount := len(network.Addresses)
	p := new(proxy)
	p.ctx, p.close = context.WithCancel(context.Background())
	for from := range nodeCount {
		p.routes = append(p.routes, map[string]string{})
		p.shapes = append(p.shapes, make([]atomic.Pointer[linkShape], nodeCount))
		for to := range nodeCount {
			shape := &p.shapes[from][to]
			shape.Store(new(linkShape))
			for _, target := range []string{network.Addresses[to], network.ForwardAddresses[to]} {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				if err != nil {
					p.close()
					return nil, err
				}
				context.AfterFunc(p.ctx, func() { listener.Close() })
				p.routes[from][target] = listener.Addr().String()
				go p.acceptLoop(listener, target, shape)
			}
		}
	}
	return p, nil
}

// shapeLink sets the shape between nodes a and b, whichever of them dialed.
func (p *proxy) shapeLink(a, b int, shape linkShape) {
	p.shapes[a][b].Store(&shape)
	p.shapes[b][a].Store(&shape)
}

// shapeNode sets the shape of every link of a node.
func (p *proxy) shapeNode(node int, shape linkShape) {
	for peer := range p.shapes {
		p.shapeLink(node, peer, shape)
	}
}

func (p *proxy) acceptLoop(listener net.Listener, target string, shape *atomic.Pointer[linkShape]) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go p.serveConn(client, target, shape)
	}
}

func (p *proxy) serveConn(client net.Conn, target string, shape *atomic.Pointer[linkShape]) {
	defer client.Close()
	// The client's dial has succeeded, so it will not retry if the target is still starting.
	server, err := net.Dial("tcp", target)
	for err != nil {
		if sleep(p.ctx, 5*time.Millisecond) != nil {
			return
		}
		server, err = net.Dial("tcp", target)
	}
	defer server.Close()
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	for _, direction := range [][2]net.Conn{{client, server}, {server, client}} {
		go func() {
			defer cancel()
			forward(ctx, direction[0], direction[1], shape)
		}()
	}
	<-ctx.Done()
}

type chunk struct {
	data        []byte
	arrivalTime time.Time
}

// forward copies from source to destination until either fails.
func forward(ctx context.Context, source, destination net.Conn, shape *atomic.Pointer[linkShape]) {
	chunks := make(chan chunk, 1024)
	go readChunks(ctx, source, chunks, shape)
	for next := range chunks {
		time.Sleep(time.Until(next.arrivalTime))
		if waitUnblocked(ctx, shape) != nil {
			return
		}
		if _, err := destination.Write(next.data); err != nil {
			return
		}
	}
	_ = waitUnblocked(ctx, shape) // a blocked link does not carry the close either
}

func waitUnblocked(ctx context.Context, shape *atomic.Pointer[linkShape]) error {
	for shape.Load().blocked {
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// readChunks reads no faster than the link's rate, so that the sender sees backpressure.
func readChunks(ctx context.Context, source net.Conn, chunks chan<- chunk, shape *atomic.Pointer[linkShape]) {
	const packetBytes = 1500
	defer close(chunks)
	buffer := make([]byte, 64<<10)
	var linkIdleTime time.Time
	for {
		readBytes := len(buffer)
		if shape.Load().bytesPerSecond > 0 {
			readBytes = packetBytes
		}
		n, err := source.Read(buffer[:readBytes])
		if err != nil {
			return
		}
		current := shape.Load()
		if current.bytesPerSecond > 0 {
			// Oversleeping by up to a millisecond must not lower the rate.
			if earliest := time.Now().Add(-time.Millisecond); linkIdleTime.Before(earliest) {
				linkIdleTime = earliest
			}
			linkIdleTime = linkIdleTime.Add(time.Duration(n) * time.Second / time.Duration(current.bytesPerSecond))
			time.Sleep(time.Until(linkIdleTime))
		}
		select {
		case chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(current.delay)}:
		case <-ctx.Done():
			return
		}
	}
}
