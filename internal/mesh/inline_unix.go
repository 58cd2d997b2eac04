//go:build unix

package mesh

import (
	"net"
	"syscall"
)

// newInlineWriter returns a function that writes as much as conn accepts without
// blocking, or nil unless conn is bare TCP. It reports no error: the bytes stay
// queued, and the writer gets the error itself. Calls must not overlap.
func newInlineWriter(conn net.Conn) func([]byte) int {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var data []byte
	var n int
	writeOnce := func(fd uintptr) bool { // made once, so that a write allocates nothing
		n, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(b []byte) int {
		data, n = b, 0
		_ = raw.Write(writeOnce)
		data = nil
		return max(n, 0)
	}
}
