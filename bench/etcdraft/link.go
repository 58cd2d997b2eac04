package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"log"
	"net"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tomcast/tomcast/bench/workload"
)

// A frame is the size of a message (4 bytes), how many entries it has (4), and
// the message. The count lets the reader allocate the entries at once.
const headerBytes = 8

// link is one end of the connection between two nodes.
type link struct {
	conn net.Conn
	out  []byte
	// queue is nil if flush writes directly, which is fastest. Otherwise another
	// goroutine writes, so that a stalled peer does not block the node.
	queue chan []byte
}

// connect dials each node with a lower number and accepts each with a higher one.
// A connection starts with one byte, the number of the node that dialed.
func (n *node) connect(network *workload.Network, asyncWrites bool) error {
	listener, err := network.Listen(n.self, network.Addresses[n.self])
	if err != nil {
		return err
	}
	for peer := range n.self {
		conn, err := dialWithRetry(network, n.self, network.Addresses[peer])
		if err != nil {
			return err
		}
		if _, err := conn.Write([]byte{byte(n.self)}); err != nil {
			return err
		}
		n.addLink(peer, conn, asyncWrites)
	}
	for range len(network.Addresses) - 1 - n.self {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		var peer [1]byte
		if _, err := io.ReadFull(conn, peer[:]); err != nil {
			return err
		}
		n.addLink(int(peer[0]), conn, asyncWrites)
	}
	return nil
}

func dialWithRetry(network *workload.Network, self int, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for {
		conn, err := network.Dial(ctx, self, address)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(time.Millisecond)
	}
}

func (n *node) addLink(peer int, conn net.Conn, asyncWrites bool) {
	l := &link{conn: conn}
	n.links[toRaftID(peer)] = l
	go receive(conn, n.inbox)
	if asyncWrites {
		l.queue = make(chan []byte, 4096)
		go func() {
			for frames := range l.queue {
				_, _ = conn.Write(frames)
			}
		}()
	}
}

func (l *link) add(m *raftpb.Message) {
	size := m.Size()
	l.out = binary.LittleEndian.AppendUint32(l.out, uint32(size))
	l.out = binary.LittleEndian.AppendUint32(l.out, uint32(len(m.Entries)))
	l.out = appendProto(l.out, m.MarshalToSizedBuffer, size)
	if len(l.out) >= 512<<10 {
		l.flush() // while it is in the cache, and so that the peer can begin
	}
}

// flush ignores errors: to Raft a dead peer is one that does not answer.
func (l *link) flush() {
	if len(l.out) == 0 {
		return
	}
	if l.queue == nil {
		_, _ = l.conn.Write(l.out)
	} else {
		select {
		case l.queue <- slices.Clone(l.out):
		default: // Raft tolerates lost messages
		}
	}
	l.out = l.out[:0]
}

func appendProto(b []byte, marshal func([]byte) (int, error), size int) []byte {
	end := len(b) + size
	b = slices.Grow(b, size)[:end]
	_, _ = marshal(b[end-size:]) // fails only on a buffer of the wrong size
	return b
}

func receive(conn net.Conn, inbox chan<- raftpb.Message) {
	r := bufio.NewReaderSize(conn, 64<<10)
	var header [headerBytes]byte
	var body []byte
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return
		}
		size := int(binary.LittleEndian.Uint32(header[:]))
		body = slices.Grow(body[:0], size)[:size]
		if _, err := io.ReadFull(r, body); err != nil {
			return
		}
		m := raftpb.Message{Entries: make([]raftpb.Entry, 0, binary.LittleEndian.Uint32(header[4:]))}
		if err := m.Unmarshal(body); err != nil {
			log.Fatal(err)
		}
		inbox <- m
	}
}
