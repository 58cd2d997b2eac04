package server

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsentBytes bounds the kernel memory that a stalled client holds, which is
// otherwise megabytes. Unlike a smaller send buffer, it does not limit the data in flight.
const maxUnsentBytes = 256 << 10

// limitUnsentBytes configures a listener. Its connections inherit the setting.
func limitUnsentBytes(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes) // some sandboxes lack the option
	})
}
