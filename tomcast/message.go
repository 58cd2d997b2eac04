package tomcast

import (
	"io"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// Limits.
const (
	// MaxPayload is the largest message, and the largest sum of a batch's.
	MaxPayload = 16 << 20
	// MaxBatch is the most messages in one [Node.MulticastBatch].
	MaxBatch = 1 << 16
	// KeyWindow is how many of the latest idempotency keys the group retains.
	KeyWindow = history.KeyWindow
	// DefaultKeyTTL and MaxKeyTTL are the default and the limit of [Key.TTL].
	DefaultKeyTTL = history.DefaultKeyTTL
	MaxKeyTTL     = history.MaxKeyTTL
	// MaxKeys is how many keys of the default TTL the group holds, and MaxLongKeys how
	// many of longer ones. A new key beyond that fails with [ErrKeyLimit].
	MaxKeys     = history.MaxKeys
	MaxLongKeys = history.MaxLongKeys
	// MaxVoters is the largest voter set.
	MaxVoters = membership.MaxVoters
)

// Message is a delivered message.
type Message struct {
	// Index is its position in the order: 1, 2, 3 and so on, the same everywhere.
	// Only [Recover] makes it jump, to the Unix time in microseconds, so that the
	// index of a lost message is never used again.
	Index uint64
	// Timestamp is shared by the messages that travelled together. Its Process is
	// the member that stamped them, which is not the sender if that was a follower.
	Timestamp clock.Timestamp
	// Sender is the node that sent the message.
	Sender clock.ProcessID
	// Replay marks a message that some node is known to have applied before this run
	// caught up. Apply it, but do not repeat its side effects. After a crash, the last
	// few messages may be delivered again without it.
	Replay bool
	// Keyed marks a message that was sent with an idempotency key, and KeyTTL is that key's.
	Keyed  bool
	KeyTTL time.Duration
	// GroupTime is when it was ordered. It is the same on every node, never goes back, and
	// follows the clocks of a majority of the voters. It is zero for a message that the
	// first release stored.
	GroupTime time.Time
	// Payload may be kept but not changed. It shares memory with its
	// neighbours, so copy a small one that is to be kept for long.
	Payload []byte
}

// Receipt says where a sent message was delivered. For a batch it names the
// first message, and the others follow at the next indexes.
type Receipt struct {
	Index     uint64
	Timestamp clock.Timestamp
	// Repeat means that the key had been used before. Nothing new was
	// delivered, and this is the first use's receipt.
	Repeat bool
}

// Key makes a send safe to retry, at any node and across restarts, for its TTL and
// for as long as it is among the latest [KeyWindow]. The zero Key is no key.
type Key struct {
	// Name must be unique to one logical send.
	Name string
	// Since, if not 0, is any index that was delivered before the first try. A
	// retry that may come too late then fails with [ErrKeyExpired], where it
	// would otherwise be delivered again. Use [SinceStart] if there was none.
	Since uint64
	// TTL is the least time for which the key is retained after its first use, by
	// group time. The default and minimum is [DefaultKeyTTL].
	TTL time.Duration
}

// SinceStart is the [Key.Since] of a first try that preceded every message.
const SinceStart uint64 = history.SinceStart

// View is a set of members that order messages together.
type View struct {
	// Epoch rises with each change of view.
	Epoch uint64 `json:"epoch"`
	// Members are the voters that acknowledge every update. A healthy voter may be
	// outside the view, as a follower: see [NodeStatus.Role].
	Members []clock.ProcessID `json:"members"`
	// Voters is the voter set. Members are always a majority of it.
	Voters []clock.ProcessID `json:"voters"`
	// AppVersion is the lowest [Config.AppVersion] among the connected nodes.
	AppVersion uint32 `json:"app_version"`
	// Recovered is when the group was last recovered from a minority, which
	// may have lost its latest messages. It only ever rises.
	Recovered time.Time `json:"recovered,omitzero"`
	// Bootstrapped is the proposer's wall clock when the group was bootstrapped. It is
	// the same in every view, and zero for a group that the first release bootstrapped.
	Bootstrapped time.Time `json:"bootstrapped,omitzero"`
	// GroupTime is that of the view's point in the order. Only OnView is given it.
	// After a Restore, it is that of the snapshot.
	GroupTime time.Time `json:"-"`
}

func toPublicView(view membership.View) View {
	return View{
		Epoch: view.Epoch.Counter, Members: view.Members.Processes(), Voters: view.Voters.Processes(), AppVersion: view.AppVersion,
		Recovered: driver.MicrosToTime(view.RecoveredMicros), Bootstrapped: driver.MicrosToTime(view.BootstrappedMicros),
	}
}

// Snapshot is the application's state at one point in the order.
type Snapshot struct {
	// Write streams the state. It runs on another goroutine while delivery
	// continues, so it must not read what later messages change.
	Write func(io.Writer) error
	// Digest, if set, is called after Write, and must give equal values for equal
	// states. Nodes compare them every few seconds while the state changes, with a
	// Write to [io.Discard]. One that differs from a majority stops with [ErrDiverged].
	Digest func() uint64
	// DigestWithoutWrite means that Digest may also be called when Write has not been.
	DigestWithoutWrite bool
	// Schema identifies the layout of the state. Only digests of equal schemas
	// and equal [Config.AppVersion] are compared.
	Schema uint64
}
