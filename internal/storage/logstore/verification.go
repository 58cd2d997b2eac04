package logstore

import (
	"math"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// SetVerification says which snapshots a majority has confirmed. Until it is called,
// all count as confirmed.
func (s *Store) SetVerification(verification membership.Verification) {
	s.verification.Store(&verification)
}

// Verification returns the value of the last SetVerification.
func (s *Store) Verification() membership.Verification {
	if verification := s.verification.Load(); verification != nil {
		return *verification
	}
	return membership.Verification{ConfirmedEntries: math.MaxUint64}
}

// findNewestConfirmed returns the newest snapshot whose state is known to be right.
func (s *Store) findNewestConfirmed() (snapshot.Info, bool) {
	confirmedEntries := s.Verification().ConfirmedEntries
	for _, info := range slices.Backward(s.snapshots.List()) {
		if info.Entries <= confirmedEntries || !info.HasState {
			return info, true
		}
	}
	return snapshot.Info{}, false
}

// pinConfirmed keeps the history from which a wrong state can be rebuilt. The pin
// expires like any other, so that a state that cannot be compared, as during a long
// upgrade, does not fill the disk. During a dispute it does not expire.
func (s *Store) pinConfirmed(base, end membership.Position) historyPin {
	pin := historyPin{start: base, reference: base}
	if info, found := s.findNewestConfirmed(); found {
		pin = historyPin{start: info.Position, reference: info.Position}
	}
	if s.Verification().Disputed {
		pin.reference = end
	}
	return pin
}

// SeedSnapshot returns the snapshot from which a copy of this store starts. While
// the base is zero, that is the initial snapshot, if there is one. Later it is the
// newest confirmed one, or the one at the base if the messages themselves are data.
// It is never older than the one that an operator chose to end a dispute.
func (s *Store) SeedSnapshot() (snapshot.Info, bool) {
	base, _ := s.Bounds()
	seed, found := s.findNewestConfirmed()
	if !found || base.Entries == 0 || !seed.HasState || s.options.Archive {
		seed, found = s.snapshots.Find(base.Entries)
	}
	if minEntries := s.Verification().MinSeedEntries; seed.Entries < minEntries {
		for _, info := range s.snapshots.List() {
			if info.Entries >= minEntries {
				return info, true
			}
		}
	}
	return seed, found
}
