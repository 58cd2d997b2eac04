package procs

import (
	"context"
	"encoding/json"
	"net"
	"sync/atomic"

	"github.com/tomcast/tomcast/tomcast"
)

// DirectLinks sends messages to every peer with no ordering between senders, as a
// program without tomcast would. It does not reconnect.
type DirectLinks[M any] struct {
	listener net.Listener
	peers    []*json.Encoder
	queue    chan M
	receive  func(M)
	sendErr  atomic.Pointer[error]
}

// OpenDirectLinks connects to cfg.Peers. It calls receive on one goroutine for each peer.
func OpenDirectLinks[M any](ctx context.Context, cfg tomcast.Config, receive func(M)) (*DirectLinks[M], error) {
	listener, err := cfg.Network.Listen(cfg.Peers[cfg.ID])
	if err != nil {
		return nil, err
	}
	l := &DirectLinks[M]{listener: listener, queue: make(chan M, 1), receive: receive}
	for id, addr := range cfg.Peers {
		if id == cfg.ID {
			continue
		}
		conn, err := cfg.Network.Dial(ctx, cfg.Peers[cfg.ID], addr)
		if err != nil {
			return nil, err
		}
		l.peers = append(l.peers, json.NewEncoder(conn))
	}
	go l.acceptConnections()
	go l.sendMessages()
	return l, nil
}

// Broadcast queues message for the peers. It blocks while an earlier one is still queued.
func (l *DirectLinks[M]) Broadcast(message M) { l.queue <- message }

// Err returns the error of the latest send that failed, if any has.
func (l *DirectLinks[M]) Err() error {
	if err := l.sendErr.Load(); err != nil {
		return *err
	}
	return nil
}

// Close stops accepting connections.
func (l *DirectLinks[M]) Close() error { return l.listener.Close() }

func (l *DirectLinks[M]) acceptConnections() {
	for {
		conn, err := l.listener.Accept()
		if err != nil {
			return
		}
		go l.receiveMessages(conn)
	}
}

func (l *DirectLinks[M]) receiveMessages(conn net.Conn) {
	defer conn.Close()
	for decoder := json.NewDecoder(conn); ; {
		var message M
		if decoder.Decode(&message) != nil {
			return
		}
		l.receive(message)
	}
}

func (l *DirectLinks[M]) sendMessages() {
	for message := range l.queue {
		for _, peer := range l.peers {
			err := peer.Encode(message)
			if err != nil {
				l.sendErr.Store(&err)
			}
		}
	}
}
