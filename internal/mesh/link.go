package mesh

import (
	"cmp"
	"context"
	"net"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
)

const (
	// MaxQueued is how many unsent bytes a link holds. One more closes it with ErrBacklog.
	MaxQueued = 128 << 20
	// inlineLimit is the most that Flush writes itself. That saves waking the
	// writer, but occupies the caller for as long as the kernel takes to copy.
	inlineLimit = 16 << 10
	// lingerTimeout is how long a closing link may continue sending or receiving.
	lingerTimeout = 30 * time.Millisecond
)

// Link is a connection to one incarnation of one peer. Frames arrive in the order
// they were queued, and once one is lost so are all later ones. Its methods never
// block, and are safe for concurrent use.
type Link struct {
	conn        *peerConn
	owner       *peer
	version     uint8
	peerTimeout time.Duration
	usesTLS     bool

	ctx        context.Context // ends, with the cause, when the link closes
	cancel     context.CancelCauseFunc
	wakeWriter chan struct{}
	writerDone chan struct{}

	mu           sync.Mutex
	queued       sendBatch
	bytesInWrite int              // taken from queued by the writer
	writerActive bool             // the writer owns the connection, or is about to
	flushPending bool             // queued is to be sent
	writeInline  func([]byte) int // nil if the connection cannot be written inline

	// Only the writer uses these. They are fields so that a write allocates nothing.
	buffers, unsent net.Buffers

	// sentAddresses is the last list sent to a leaf. Only announceLoop uses it.
	sentAddresses addressList
	// receivedAddresses is the last list received from a core node, guarded by Mesh.mu.
	receivedAddresses addressList
}

func (m *Mesh) newLink(conn *peerConn, owner *peer) *Link {
	l := &Link{
		conn:        conn,
		owner:       owner,
		version:     min(conn.remote.maxVersion, m.cfg.MaxVersion),
		peerTimeout: cmp.Or(conn.remote.timeout, m.cfg.Timeout),
		usesTLS:     m.tls != nil,
		wakeWriter:  make(chan struct{}, 1),
		writerDone:  make(chan struct{}),
	}
	l.ctx, l.cancel = context.WithCancelCause(m.ctx)
	l.closeWhenRevoked()
	switch {
	case !l.usesTLS:
		l.writeInline = newInlineWriter(conn.raw.Conn)
	case !conn.remote.leaf: // leaves are many and send little
		conn.raw.allocateBuffers()
	}
	return l
}

// Peer returns the ID of the other end.
func (l *Link) Peer() clock.ProcessID { return l.conn.remote.from }

// Incarnation returns the Config.Incarnation of the other end.
func (l *Link) Incarnation() uint64 { return l.conn.remote.incarnation }

// PeerTimeout returns the Config.Timeout of the other end. It is always positive.
func (l *Link) PeerTimeout() time.Duration { return l.peerTimeout }

// PeerIsLeaf reports whether the other end has Config.Leaf or Config.DialOnly set.
func (l *Link) PeerIsLeaf() bool { return l.conn.remote.leaf }

// Version returns the highest wire version that both ends support.
func (l *Link) Version() uint8 { return l.version }

// BytesRead counts the bytes received so far, overhead included. It also rises in
// the middle of a frame, which distinguishes a slow peer from an idle one.
func (l *Link) BytesRead() uint64 { return l.conn.raw.bytesRead.Load() }

// Close ends the link, after briefly trying to send what is queued. The mesh
// then dials the peer again.
func (l *Link) Close() { l.cancel(ErrClosed) }

func (l *Link) isClosed() bool { return l.ctx.Err() != nil }

// Queue adds the frame head+body to those that Flush will send. head is copied
// and checksummed. body is not checksummed, so head must carry its checksum. body
// may be nil, and must never change afterwards.
func (l *Link) Queue(head, body []byte) { l.queueFrame(0, head, body) }

func (l *Link) queueFrame(flags uint32, head, body []byte) {
	l.mu.Lock()
	switch length := len(head) + len(body); {
	case l.isClosed():
	case length > MaxFrame:
		l.cancel(newFrameTooLongError(uint64(length)))
	case l.bytesInWrite+l.queued.size+frameHeaderSize+length > MaxQueued:
		l.cancel(ErrBacklog)
	default:
		l.queued.addFrame(flags, head, body)
	}
	l.mu.Unlock()
}

// Flush sends what is queued. The mesh may also flush a link to a leaf by itself.
func (l *Link) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	queued := &l.queued
	if !l.writerActive && l.writeInline != nil && queued.size > 0 && queued.size <= inlineLimit && len(queued.large) == 0 {
		queued.discard(l.writeInline(queued.copied))
	}
	if queued.size == 0 {
		return
	}
	l.flushPending = true
	if !l.writerActive {
		l.writerActive = true
		notify(l.wakeWriter)
	}
}

func (l *Link) writeLoop() {
	defer close(l.writerDone)
	var batch sendBatch
	for closing := false; !closing; {
		select {
		case <-l.wakeWriter:
		case <-l.ctx.Done():
			closing = true
		}
		for l.takeBatch(&batch, closing) {
			if err := l.writeBatch(&batch); err != nil {
				l.cancelAfterLinger(err)
				return
			}
		}
	}
}

// takeBatch swaps batch, which has been sent, for the next one. If there is none
// it returns the connection to Flush.
func (l *Link) takeBatch(batch *sendBatch, closing bool) bool {
	batch.reset()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writerActive = l.queued.size > 0 && (l.flushPending || closing)
	if l.writerActive {
		*batch, l.queued = l.queued, *batch
	}
	l.bytesInWrite = batch.size
	l.flushPending = false
	return l.writerActive
}

func (l *Link) writeBatch(batch *sendBatch) error {
	l.buffers = batch.appendTo(l.buffers[:0])
	defer clear(l.buffers)
	l.unsent = l.buffers
	raw := l.conn.raw
	if !l.usesTLS {
		_, err := l.unsent.WriteTo(raw.Conn) // one writev, on TCP
		return err
	}
	raw.cork()
	if _, err := l.unsent.WriteTo(l.conn.Conn); err != nil {
		return err
	}
	return raw.uncork()
}

// cancelAfterLinger ends a link that the peer has closed. Its last frames may
// still be unread, so the reader first gets lingerTimeout to reach the end.
func (l *Link) cancelAfterLinger(cause error) {
	select {
	case <-time.After(lingerTimeout):
		l.cancel(cause)
	case <-l.ctx.Done():
	}
}

// closeWhenCanceled closes the connection on behalf of Close, which must not block.
func (l *Link) closeWhenCanceled() {
	<-l.ctx.Done()
	select {
	case <-l.writerDone:
	case <-time.After(lingerTimeout):
	}
	_ = l.conn.Close()
	<-l.writerDone
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queued = sendBatch{} // a closed link may be retained for long
}

func (l *Link) readLoop(handler Handler, onControl func([]byte) error) error {
	reader := newFrameReader(l.conn.Conn, onControl)
	for {
		frames, err := reader.readFrames()
		if err != nil || l.isClosed() {
			return err
		}
		handler.Received(l, frames)
	}
}
