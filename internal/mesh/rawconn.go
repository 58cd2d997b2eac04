package mesh

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
)

// tlsBufferSize holds the records of one full batch. crypto/tls would make a
// system call for each 16 KiB.
const tlsBufferSize = 272 << 10

// writeBuffers are shared by the links to leaves, so that an idle one holds none.
var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, tlsBufferSize) }}

// rawConn is a connection below any TLS. It counts the bytes read, and coalesces
// TLS records into few system calls.
type rawConn struct {
	net.Conn
	bytesRead atomic.Uint64
	reader    *bufio.Reader // nil until allocateBuffers
	keyring   *Keyring      // set by the TLS handshake, if a secret authenticated it

	mu     sync.Mutex    // TLS also writes from the reading goroutine
	writer *bufio.Writer // nil unless corked
	// ownWriter is used in place of one from writeBuffers, which a garbage collection may empty.
	ownWriter *bufio.Writer
}

// allocateBuffers gives a link its own buffers. It must precede concurrent use.
func (c *rawConn) allocateBuffers() {
	c.reader = bufio.NewReaderSize(c.Conn, tlsBufferSize)
	c.ownWriter = bufio.NewWriterSize(c.Conn, tlsBufferSize)
}

func (c *rawConn) Read(b []byte) (n int, err error) {
	if c.reader != nil {
		n, err = c.reader.Read(b)
	} else {
		n, err = c.Conn.Read(b)
	}
	c.bytesRead.Add(uint64(n))
	return n, err
}

func (c *rawConn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer != nil {
		return c.writer.Write(b)
	}
	return c.Conn.Write(b)
}

// cork buffers writes until uncork, or until the buffer is full.
func (c *rawConn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writer = c.ownWriter
	if c.writer == nil {
		c.writer = writeBuffers.Get().(*bufio.Writer)
		c.writer.Reset(c.Conn)
	}
}

func (c *rawConn) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.writer.Flush()
	if c.writer != c.ownWriter {
		c.writer.Reset(nil)
		writeBuffers.Put(c.writer)
	}
	c.writer = nil
	return err
}
