package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"github.com/hashicorp/raft"
)

// The library leaves it to its user to get a message to the leader. Here a
// follower pipelines them over one connection, each after its length, and the
// leader responds to each with a byte once it has applied it. An empty message is a
// read, to which it responds once it has verified its leadership.
const (
	responseApplied byte = iota
	responseRejected

	maxForwarded = 4096
)

var errRejected = errors.New("the presumed leader rejected the message")

type forwarder struct {
	to          raft.ServerID
	conn        net.Conn
	queue, sent chan *forwardedMessage
}

type forwardedMessage struct {
	data     []byte
	response chan error
}

func (f *forwardedMessage) Error() error { return <-f.response }

func newForwarder(to raft.ServerID, conn net.Conn) *forwarder {
	f := &forwarder{to, conn, make(chan *forwardedMessage, maxForwarded), make(chan *forwardedMessage, maxForwarded)}
	go f.write(bufio.NewWriterSize(conn, 64<<10))
	go f.read(bufio.NewReader(conn))
	return f
}

func (f *forwarder) send(data []byte) raft.Future {
	message := &forwardedMessage{data, make(chan error, 1)}
	f.queue <- message
	return message
}

// write leaves errors to read, which uses the same broken connection.
func (f *forwarder) write(w *bufio.Writer) {
	for message := range f.queue {
		f.sent <- message
		_, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(message.data))))
		_, _ = w.Write(message.data)
		if len(f.queue) == 0 {
			_ = w.Flush()
		}
	}
}

func (f *forwarder) read(r *bufio.Reader) {
	for message := range f.sent {
		response, err := r.ReadByte()
		if err == nil && response != responseApplied {
			err = errRejected
		}
		message.response <- err
	}
}

func serveForwarded(listener net.Listener, r *raft.Raft) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		futures := make(chan raft.Future, maxForwarded)
		go applyForwarded(bufio.NewReaderSize(conn, 64<<10), r, futures)
		go sendResponses(conn, futures)
	}
}

func applyForwarded(in *bufio.Reader, r *raft.Raft, futures chan<- raft.Future) {
	defer close(futures)
	for {
		size, err := binary.ReadUvarint(in)
		if err != nil {
			return
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(in, data); err != nil {
			return
		}
		futures <- submitAtLeader(r, data)
	}
}

// sendResponses writes from a second goroutine, so that responses share a write
// but none waits for a later message to be applied.
func sendResponses(conn net.Conn, futures <-chan raft.Future) {
	responses := make(chan byte, maxForwarded)
	defer close(responses)
	go func() {
		w := bufio.NewWriter(conn)
		for response := range responses {
			_ = w.WriteByte(response)
			if len(responses) == 0 {
				_ = w.Flush()
			}
		}
	}()
	for future := range futures {
		response := responseApplied
		if future.Error() != nil {
			response = responseRejected
		}
		responses <- response
	}
}
