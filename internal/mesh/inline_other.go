//go:build !unix

package mesh

import "net"

// newInlineWriter returns nil: only unix has a write that never blocks.
func newInlineWriter(net.Conn) func([]byte) int { return nil }
