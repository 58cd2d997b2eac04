// Package nodeaccess gives this module's own packages the parts of package tomcast
// that are not for users. tomcast.Node and tomcast.Config embed the handles here,
// which export nothing, so only the functions here can reach their contents.
package nodeaccess

import (
	"context"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// Internals is what a node offers beyond its public methods.
type Internals[Pending, Key, Receipt any] struct {
	Driver *driver.Driver
	// IsInCallback reports whether the caller is inside one of the node's callbacks.
	// It takes microseconds, so ask only before a wait that would otherwise hang.
	IsInCallback func() bool
	// FindNodeLacking returns a connected node that lacks one of the sorted capabilities,
	// or has a peer that does, or else 0.
	FindNodeLacking func(capabilities []uint64) clock.ProcessID
	// Send and MulticastBatch work on a node with [Options.Reserved].
	Send           func(context.Context, []byte) (Pending, error)
	MulticastBatch func(context.Context, Key, ...[]byte) (Receipt, error)
}

// NodeHandle holds an [Internals], whose type arguments this package cannot import.
type NodeHandle[T any] struct{ internals T }

func (h *NodeHandle[T]) getInternals() *T { return &h.internals }

// GetInternals takes a *tomcast.Node.
func GetInternals[T any](node interface{ getInternals() *T }) *T { return node.getInternals() }

// Options is the part of a node's configuration that users cannot set.
type Options struct {
	// FS, if set, holds the node's files in place of Config.Dir.
	FS vfs.FS
	// Reserved makes the node's Send, Multicast and MulticastBatch fail. A layer whose
	// Deliver understands only its own messages can then expose the node for status
	// and administration.
	Reserved bool
	// Capabilities holds at most 4,096 sorted hashes of what the application can decode.
	Capabilities []uint64
	// Now, if set, is the node's wall clock. It is called under the driver's lock.
	Now func() time.Time
	// AfterStep is read by package replica, which calls it while it excludes reads.
	AfterStep func(Step)
}

// ConfigHandle holds the [Options].
type ConfigHandle struct{ options Options }

func (h *ConfigHandle) getOptions() *Options { return &h.options }

// GetOptions takes a *tomcast.Config.
func GetOptions(config interface{ getOptions() *Options }) *Options { return config.getOptions() }
