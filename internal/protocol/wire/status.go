package wire

import (
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// maxLinks bounds the lists of peers in a Status.
const maxLinks = 1024

const maxCodeBytes = 32

// Status is the heartbeat. It is the first frame on a link, and is sent again
// periodically and whenever it changes in a way that a peer may act on.
type Status struct {
	Self  membership.Voter
	Group membership.GroupID // 0 until the store has joined a group
	Mode  Mode
	// Starting means that the node takes part in no view yet. It has to store its initial
	// state, or for a heartbeat from a voter that might show its store to be rolled back.
	Starting bool
	Leaving  bool
	// Corrupt means that the node has found corruption in its own files.
	Corrupt bool
	// ConfiguredPeers holds the IDs in the sender's Peers, if its own is among them.
	ConfiguredPeers []clock.ProcessID
	// Links holds the incarnation IDs of the peers that it could be in a view with.
	Links []uint64

	Promised    membership.Epoch
	Installed   membership.Epoch
	Established bool
	Phase       Phase
	Step        Step                // of the view change, in PhaseViewChange
	Members     membership.VoterSet // of epoch Promised, unless in PhaseNoView

	Delivered membership.Position
	// DeliveredAsMember is the epoch of the last view delivered, if the sender
	// was a member of it.
	DeliveredAsMember membership.Epoch
	// AppliedEntries is how far its application has progressed, and KnownApplied how
	// far it knows that any node's has.
	AppliedEntries, KnownApplied uint64
	// ProcessedBytes is the position up to which it has both applied and synced.
	ProcessedBytes uint64
	Stall          Stall
	// InBackoff means that it withdrew or was evicted repeatedly, and should be
	// made a member only if a majority needs it.
	InBackoff bool
	// CaughtUp means that it follows an active view closely enough to be admitted.
	CaughtUp bool
	Upstream clock.ProcessID // the member that streams to it, or 0

	// AppVersion is its own, and MinAppVersion the lowest among it and its peers.
	AppVersion, MinAppVersion uint32
	// InitialDigest describes the state that it would bootstrap a group with.
	InitialDigest *StateDigest
	// Digest is its latest, and DigestCost the time that one takes to compute.
	Digest     *StateDigest
	DigestCost time.Duration

	Timing Timing
	// WallClock is the sender's own, as a duration since the Unix epoch.
	WallClock time.Duration
	// OwnJoinRejection repeats the members' reason not to admit it, for non-members.
	OwnJoinRejection JoinRejection

	// The remaining fields are about the receiver.
	AckWatermark  membership.AckWatermark
	FormerVoter   *history.FormerVoter
	Forked        bool
	JoinRejection JoinRejection
	// Exclusion is the code of the sender's reason to keep it out of the view.
	Exclusion string
	// Capabilities is set in the first heartbeat of a link, and when it has changed.
	Capabilities *Capabilities
	// EchoSentAt is the Timing.SentAt of the receiver's last heartbeat, plus the
	// time since that arrived. It is 0 if that heartbeat has been echoed before.
	EchoSentAt time.Duration
}

// MaxCapabilities bounds each list in Capabilities.
const MaxCapabilities = 4096

// Capabilities holds the sorted hashes of what the sender's application can decode,
// and of what the applications of all its peers can too.
type Capabilities struct{ Own, Common []uint64 }

// Mode is what a node is configured to be.
type Mode uint8

const (
	ModeVoter    Mode = iota // it votes once the group has admitted it
	ModeNonVoter             // it follows and sends
	ModeObserver             // it only follows
)

// Phase is how far a node is with the epoch that it has promised.
type Phase uint8

const (
	PhaseNoView     Phase = iota // it has left that epoch, or has none
	PhaseViewChange              // between its promise and the view's establishment
	PhaseActive                  // it orders updates as a member
)

// Step is how far a node is with a view change. Steps only advance.
type Step uint8

const (
	StepStoringPromise Step = iota // its promise is being synced
	StepAwaitingPlan               // it has promised, and waits for Install
	StepFetchingPrefix             // it is getting the base's delivered prefix
	StepFetchingBase               // it is getting the base's undelivered entries
	StepStoringView                // the base and the view are being synced
	StepAwaitingAcks               // it has installed, and waits for all others to
)

// Stall names the part of a node that has fallen a timeout behind.
type Stall uint8

const (
	NotStalled Stall = iota
	DiskStalled
	ApplyStalled
)

// Timing holds the measurements from which the view is chosen.
type Timing struct {
	// SentAt is the sender's monotonic clock, for the receiver to echo.
	SentAt time.Duration
	// TypicalSync is about the median time of a sync, and PeakSync the recent maximum.
	TypicalSync, PeakSync time.Duration
	// ApplyBusyPercent is the share of recent time with deliveries left to apply.
	ApplyBusyPercent uint8
	// RoundTrips holds the shortest recent round trip to each voting peer.
	RoundTrips []RoundTrip
}

// RoundTrip is the network round trip to a peer.
type RoundTrip struct {
	Peer clock.ProcessID
	Time time.Duration
}

// JoinRejectReason says why a node that has caught up is not admitted.
type JoinRejectReason uint8

const (
	JoinAllowed          JoinRejectReason = iota
	JoinFormerVoter                       // its store has left the voter set
	JoinMissingLink                       // it has no link to Node
	JoinVoterSetFull                      // the group has MaxVoters already
	JoinPeerListTooShort                  // Node's Peers lack a majority of the new voter set
)

// JoinRejection is a reason, and the node that it concerns.
type JoinRejection struct {
	Reason JoinRejectReason
	Node   clock.ProcessID
}

func (r *JoinRejection) code(c *codec.Coder) {
	codec.Uint(c, &r.Reason)
	codec.Uint(c, &r.Node)
}

// StateDigest summarizes the application's state at one position.
type StateDigest struct {
	Entries, Index uint64
	AppVersion     uint32
	Schema         uint64
	Sum            uint64
	// Derived is [membership.Verification.Derived].
	Derived bool
}

// IsComparable reports whether equal states would give the two digests equal sums.
func (d *StateDigest) IsComparable(other *StateDigest) bool {
	return d.Entries == other.Entries && d.AppVersion == other.AppVersion && d.Schema == other.Schema
}

func codeDigest(c *codec.Coder, d *StateDigest) {
	codec.Uint(c, &d.Entries)
	codec.Uint(c, &d.Index)
	codec.Uint(c, &d.AppVersion)
	codec.Uint(c, &d.Schema)
	codec.Uint(c, &d.Sum)
	c.Bool(&d.Derived)
}

// codeDuration codes a duration that is not negative.
func codeDuration(c *codec.Coder, d *time.Duration) {
	nanoseconds := uint64(*d)
	codec.Uint(c, &nanoseconds)
	if c.Decoding() {
		c.Require(nanoseconds < 1<<62, "duration out of range")
		*d = time.Duration(nanoseconds)
	}
}

func (t *Timing) code(c *codec.Coder) {
	codeDuration(c, &t.SentAt)
	codeDuration(c, &t.TypicalSync)
	codeDuration(c, &t.PeakSync)
	codec.Uint(c, &t.ApplyBusyPercent)
	codec.Slice(c, &t.RoundTrips, maxLinks, func(c *codec.Coder, roundTrip *RoundTrip) {
		codec.Uint(c, &roundTrip.Peer)
		codeDuration(c, &roundTrip.Time)
	})
}

func (*Status) kind() kind { return kindStatus }

func (s *Status) Code(c *codec.Coder) {
	s.Self.Code(c)
	codec.Uint(c, &s.Group)
	codec.Uint(c, &s.Mode)
	c.Bool(&s.Starting)
	c.Bool(&s.Leaving)
	c.Bool(&s.Corrupt)
	codec.Slice(c, &s.ConfiguredPeers, maxLinks, codec.Uint)
	codec.Slice(c, &s.Links, maxLinks, codec.Uint)
	s.Promised.Code(c)
	s.Installed.Code(c)
	c.Bool(&s.Established)
	codec.Uint(c, &s.Phase)
	codec.Uint(c, &s.Step)
	s.Members.Code(c)
	s.Delivered.Code(c)
	s.DeliveredAsMember.Code(c)
	codec.Uint(c, &s.AppliedEntries)
	codec.Uint(c, &s.KnownApplied)
	codec.Uint(c, &s.ProcessedBytes)
	codec.Uint(c, &s.Stall)
	c.Bool(&s.InBackoff)
	c.Bool(&s.CaughtUp)
	codec.Uint(c, &s.Upstream)
	codec.Uint(c, &s.AppVersion)
	codec.Uint(c, &s.MinAppVersion)
	codec.Optional(c, &s.InitialDigest, codeDigest)
	codec.Optional(c, &s.Digest, codeDigest)
	codeDuration(c, &s.DigestCost)
	s.Timing.code(c)
	s.OwnJoinRejection.code(c)
	s.AckWatermark.Code(c)
	codec.Optional(c, &s.FormerVoter, func(c *codec.Coder, former *history.FormerVoter) { former.Code(c) })
	c.Bool(&s.Forked)
	s.JoinRejection.code(c)
	c.String(&s.Exclusion, maxCodeBytes)
	codeDuration(c, &s.EchoSentAt)
	codeDuration(c, &s.WallClock)
	codec.Optional(c, &s.Capabilities, func(c *codec.Coder, capabilities *Capabilities) {
		codec.Slice(c, &capabilities.Own, MaxCapabilities, codec.Uint)
		codec.Slice(c, &capabilities.Common, MaxCapabilities, codec.Uint)
	})
}
