package membership

import "github.com/tomcast/tomcast/internal/codec"

// State is what a node must store through a crash, besides its entries.
type State struct {
	Self  Voter
	Group GroupID
	// Promised is the highest epoch promised, and Installed the last view
	// installed. Established is set once all its members are known to have
	// installed it.
	Promised    Epoch
	Installed   View
	Established bool
	// Base lists the entries of Installed's base that are not yet delivered.
	Base          []EntryID
	AckWatermarks []AckWatermark

	// AppliedEntries is how far some node's application is known to have applied.
	AppliedEntries uint64
	Verification   Verification
	// FromFormat1 means that the state was stored without the two fields above.
	FromFormat1 bool
}

// Verification is the result of comparing this node's application state with
// the voters'.
type Verification struct {
	// ConfirmedEntries is the last position at which a majority had the same
	// state. Snapshots up to it may be served, and history may be cut at them.
	ConfirmedEntries uint64
	// HasDigests means that the application's last snapshot had a digest.
	HasDigests bool
	// Disputed means that a voter's state differed, and that no majority has
	// confirmed this one since.
	Disputed bool
	// Outvoted means that a majority had another state, and so can do without this store.
	Outvoted bool
	// Derived means that the state comes from a peer's unconfirmed snapshot, so
	// it is no independent evidence.
	Derived bool
	// MinSeedEntries is the position of the snapshot that an operator chose to
	// end a dispute. Other nodes must start from it, and not replay up to it.
	MinSeedEntries uint64
}

// AckWatermark is evidence of how far a store once came: it installed Epoch, and
// had the entry at Timestamp on disk. A store that holds less has been rolled back.
type AckWatermark struct {
	Voter Voter
	EntryID
}

// Code implements [codec.Value].
func (w *AckWatermark) Code(c *codec.Coder) {
	w.Voter.Code(c)
	w.EntryID.Code(c)
}

// Code implements [codec.Value].
func (s *State) Code(c *codec.Coder) {
	s.Self.Code(c)
	codec.Uint(c, &s.Group)
	s.Promised.Code(c)
	s.Installed.Code(c)
	c.Bool(&s.Established)
	codec.Values(c, &s.Base, MaxUndelivered+1)
	codec.Values(c, &s.AckWatermarks, 4*MaxVoters)
	if c.Decoding() {
		s.FromFormat1 = c.Format1
	}
	c.Extension(func() {
		c.Bool(&s.FromFormat1)
		codec.Uint(c, &s.AppliedEntries)
		codec.Uint(c, &s.Verification.ConfirmedEntries)
		c.Bool(&s.Verification.HasDigests)
		c.Bool(&s.Verification.Disputed)
		c.Bool(&s.Verification.Outvoted)
		c.Bool(&s.Verification.Derived)
		codec.Uint(c, &s.Verification.MinSeedEntries)
	})
}

// ResetIdentity gives the store a new ID, and with it no vote and no view. What
// it has delivered is still valid history.
func (s *State) ResetIdentity(id StoreID) {
	s.Self.Store = id
	s.Installed = View{}
	s.Established = false
	s.Base = nil
}
