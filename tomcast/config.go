package tomcast

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/mesh"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/tomcast/order"
	"github.com/tomcast/tomcast/transport"
)

// Config describes a node. ID, Peers, and one of Dir and InMemory are required.
type Config struct {
	// ID is this node's, from 1. A non-voter or an observer may leave it 0: it then
	// generates one, and keeps that in its Dir.
	ID clock.ProcessID
	// Peers gives addresses as host:port. A new group is bootstrapped when all these
	// nodes are up, empty, and list the same IDs. After that it is only where
	// to start looking, and an empty node that finds the group joins it.
	Peers map[clock.ProcessID]string
	// Listen and Advertise default to this node's entry in Peers. A non-voter or an
	// observer needs neither.
	Listen, Advertise string

	// Dir holds the log and snapshots.
	Dir string
	// InMemory keeps nothing on disk. A node that restarts has then lost its
	// vote until the others readmit it, so a majority must never stop at once.
	InMemory bool

	// Deliver is given each message in order. A node that falls behind the others
	// becomes a follower until it keeps pace again.
	Deliver func(Message)
	// OnView is given each view, in order with the messages. It is given the
	// view again after a Restore, when [View.AppVersion] changes, and possibly on
	// resuming from Applied.
	OnView func(View)
	// NextDeadline returns the group time at which the application next needs OnTimer,
	// or the zero time. It is called often, and must depend only on the state.
	NextDeadline func() time.Time
	// OnTimer is called before the first entry whose group time, now, has reached the
	// deadline, and so at the same point in the order on every node. It should handle all
	// that is due by now. In an idle group, a member sends an empty entry for it.
	OnTimer func(now time.Time)

	// Applied is the last index that an application with its own database has
	// stored. Delivery resumes after it. At 0 it starts from the newest
	// snapshot, or the beginning.
	Applied uint64
	// AppliedFrom is the [View.Bootstrapped] that the application stored beside
	// Applied. A node whose group has another stops with [ErrBeyondHistory], instead
	// of continuing the database with another history.
	AppliedFrom time.Time
	// Snapshot captures the state between two messages, and should return
	// quickly. With it, history that snapshots cover is dropped. A new node calls it
	// first, to store the initial state. After an error the node continues and
	// keeps its log: see [Status.SnapshotError].
	Snapshot func() (Snapshot, error)
	// Restore replaces the state with one that Snapshot wrote, on any node.
	Restore func(io.Reader) error
	// SnapshotBytes is the least history between two snapshots. Raising it makes
	// restarts slower. The default is 64 MiB, or 16 MiB in memory.
	SnapshotBytes int64
	// Retain is how many bytes of history to keep; up to about half as much
	// again stays. At 0 a disk keeps all that is neither released nor covered
	// by snapshots, and memory keeps 32 MiB.
	Retain int64
	// RetainAge, unless 0, is how long to keep messages, by group time. They are dropped
	// up to about a third as long again later, or earlier if they exceed Retain.
	RetainAge time.Duration
	// AcceptGaps lets Deliver skip messages that the group no longer keeps.
	// Otherwise a node that needs them stops with a [DroppedError].
	AcceptGaps bool
	// Application names what the messages mean, for the life of the group. A node
	// links only to peers of the same name, and opens only their directories and
	// backups, so that a mistake cannot bring in what the others cannot apply.
	// Packages replica and lock give their own names if this is empty.
	Application string
	// AppVersion is the application's version. See [View.AppVersion]. Only nodes
	// of equal versions compare their states.
	AppVersion uint32

	// NonVoter follows the group without a vote. It keeps a copy, sends and reads,
	// and no member waits for it.
	NonVoter bool
	// Observer is a NonVoter that cannot send.
	Observer bool
	// HeldAcks uses the three-condition rule as lectured, which costs a network
	// hop for each contending sender, instead of post-dating acks.
	HeldAcks bool
	// Timeout is how long a peer may be silent before its link is closed. A link has
	// the longer timeout of its two ends. The default is 500 ms.
	Timeout time.Duration

	// Secret is the group's, from [transport.NewSecret]; mutual TLS is derived
	// from it. Any address but loopback needs it, or else TLS.
	Secret []byte
	// TLS is for nodes with their own certificates, as both client and server.
	TLS *tls.Config
	// Network defaults to TCP. Tests can use a [transport.Memory].
	Network transport.Network

	// Logger and Registerer receive the log and the metrics. Nil discards them.
	Logger     *zap.Logger
	Registerer prometheus.Registerer
	// Trace receives the reason why each ack was given or held, for teaching. It runs inside
	// the protocol, so it must be quick and must not call the node.
	Trace func(update clock.Timestamp, why order.Condition)

	configHandle //nolint:unused // package nodeaccess reaches it through its own unexported method
}

// configHandle is an alias, so that the field that embeds it is unexported.
type configHandle = nodeaccess.ConfigHandle //nolint:unused // see the field

const (
	defaultTimeout = 500 * time.Millisecond
	minTimeout     = 10 * time.Millisecond

	// windowBytes bounds a sender's queue, and again its messages that some
	// member has yet to apply.
	windowBytes = 4 << 20
	// maxFetchBytes bounds one response to a peer that is catching up.
	maxFetchBytes = 4 << 20
)

// complete checks the configuration and fills in its defaults.
func (c *Config) complete() error {
	if err := errors.Join(c.validatePeers(), c.validateOptions()); err != nil {
		return err
	}
	c.Peers = maps.Clone(c.Peers)
	if c.Listen == "" {
		c.Listen = cmp.Or(c.Peers[c.ID], c.Advertise)
	}
	if c.Advertise == "" && !hasPortZero(c.Peers[c.ID]) {
		c.Advertise = c.Peers[c.ID]
	}
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Logger = cmp.Or(c.Logger, zap.NewNop())
	if c.SnapshotBytes == 0 {
		c.SnapshotBytes = 64 << 20
		if c.InMemory {
			c.SnapshotBytes = 16 << 20
		}
		if c.Retain > 0 {
			c.SnapshotBytes = min(c.SnapshotBytes, max(c.Retain/4, 16<<10))
		}
	}
	if c.InMemory && c.Snapshot == nil {
		c.Retain = cmp.Or(c.Retain, 32<<20)
	}
	return nil
}

func hasPortZero(addr string) bool {
	_, port, _ := net.SplitHostPort(addr)
	return port == "0"
}

// isHostPort catches the mistakes that would otherwise only ever fail to dial.
func isHostPort(addr string) bool {
	_, port, _ := net.SplitHostPort(addr)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && !strings.ContainsFunc(addr, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}

func (c *Config) validatePeers() error {
	switch _, listed := c.Peers[c.ID]; {
	case c.ID == 0 && c.mode() == wire.ModeVoter:
		return newConfigError("ID", "it is 0: number the nodes from 1")
	case len(c.Peers) == 0:
		return newConfigError("Peers", "it is empty: list each node's address, this one's too")
	case !listed && c.mode() == wire.ModeVoter && c.Listen == "" && c.Advertise == "":
		return newConfigError("Peers", "it has no entry for ID %d: add one, or set Listen to join without being listed", c.ID)
	case listed && c.mode() == wire.ModeVoter && len(c.Peers) > MaxVoters:
		return newConfigError("Peers", "it lists %d nodes: list at most %d voters, and leave non-voters and observers out", len(c.Peers), MaxVoters)
	}
	owners := map[string]clock.ProcessID{}
	for _, id := range c.peerIDs() {
		addr := c.Peers[id]
		_, isMemory := c.Network.(*transport.Memory)
		switch other, taken := owners[addr]; {
		case id == 0:
			return newConfigError("Peers", "%q has ID 0: number the nodes from 1", addr)
		case addr == "" || !isMemory && !isHostPort(addr):
			return newConfigError("Peers", "node %d has address %q: write host:port, or [host]:port for IPv6", id, addr)
		case taken:
			return newConfigError("Peers", "nodes %d and %d share the address %s: give each its own", other, id, addr)
		}
		owners[addr] = id
	}
	return nil
}

func (c *Config) validateOptions() error {
	switch {
	case c.NonVoter && c.Observer:
		return newConfigError("NonVoter", "Observer is set too: choose one")
	case c.Dir == "" && !c.InMemory:
		return newConfigError("Dir", "no storage is chosen: set Dir to a directory, or InMemory to keep nothing")
	case c.Dir != "" && c.InMemory:
		return newConfigError("InMemory", "Dir is set too: choose one")
	case (c.Snapshot == nil) != (c.Restore == nil):
		return newConfigError("Snapshot", "Snapshot and Restore go together: set both or neither")
	case len(c.Application) > mesh.MaxApplication:
		return newConfigError("Application", "it is too long: give at most %d bytes", mesh.MaxApplication)
	case (c.NextDeadline == nil) != (c.OnTimer == nil):
		return newConfigError("OnTimer", "NextDeadline and OnTimer go together: set both or neither")
	case c.RetainAge != 0 && c.RetainAge < time.Second:
		return newConfigError("RetainAge", "it is %v: give at least 1s, or 0 for no limit", c.RetainAge)
	case c.Retain < 0:
		return newConfigError("Retain", "it is %d: give a size in bytes, or 0 to keep what no snapshot covers", c.Retain)
	case c.SnapshotBytes < 0:
		return newConfigError("SnapshotBytes", "it is %d: give a size in bytes, or 0 for the default", c.SnapshotBytes)
	case c.Timeout != 0 && c.Timeout < minTimeout:
		return newConfigError("Timeout", "%v is too short: give at least %v, or 0 for the default", c.Timeout, minTimeout)
	}
	return nil
}

func (c *Config) peerIDs() []clock.ProcessID { return slices.Sorted(maps.Keys(c.Peers)) }

func (c *Config) mode() wire.Mode {
	switch {
	case c.Observer:
		return wire.ModeObserver
	case c.NonVoter:
		return wire.ModeNonVoter
	}
	return wire.ModeVoter
}

func (c *Config) rule() order.Rule {
	if c.HeldAcks {
		return order.Held()
	}
	return order.PostDated()
}

func (c *Config) buildStoreOptions() logstore.Options {
	o := logstore.Options{Volatile: c.InMemory, SegmentBytes: 32 << 20, CacheBytes: 4 << 20, MaxPinnedBytes: 1 << 30}
	o.Application, o.Archive = c.Application, c.Retain > 0 || c.RetainAge > 0
	if c.SnapshotBytes > 0 {
		o.SegmentBytes = min(o.SegmentBytes, max(c.SnapshotBytes/2, 16<<10))
	}
	if c.Retain > 0 { // a partial segment at each end counts against the bound
		o.SegmentBytes = min(o.SegmentBytes, max(c.Retain/16, 16<<10))
	}
	if c.InMemory {
		o.MaxPinnedBytes = 96 << 20
	}
	return o
}
