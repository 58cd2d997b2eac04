package logstore

import (
	"slices"
	"sync"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// Compact removes the history and the snapshots that nothing needs. It may block on the disk.
func (s *Store) Compact(retention Retention) error {
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	base, end := s.Bounds()
	plan := planCompaction(compactionInput{
		base: base, end: end, snapshots: s.snapshots.List(), retention: retention,
		pins: append(s.pins.collect(retention.Peers), s.pinConfirmed(base, end)), maxPinnedBytes: s.options.MaxPinnedBytes,
	})
	firstKeptSegment := uint64(0)
	if first, found := s.index.findEntry(plan.base.Entries); found && plan.base.Entries > 0 {
		firstKeptSegment = first.oldestSegment
	}
	if s.writer != nil && (plan.base != base || firstKeptSegment > s.log.FirstSegment()) {
		if err := s.writer.writeBase(plan.base.Entries); err != nil {
			return err
		}
	}
	s.index.setBase(plan.base)
	for _, entryCount := range plan.obsolete {
		if err := s.snapshots.Remove(entryCount, ""); err != nil {
			return err
		}
	}
	if s.log == nil {
		s.index.evictWhile(func(p membership.Position) bool { return p.Entries <= plan.base.Entries })
		return nil
	}
	return s.log.Drop(firstKeptSegment, "")
}

// PinSnapshot delays the compaction of a snapshot that is being sent to a peer,
// for as long as [Retention.Peers] shows that peer before it.
func (s *Store) PinSnapshot(peer clock.ProcessID, info snapshot.Info) {
	s.pins.pinTransfer(peer, info.Position)
}

// pinSet tracks the snapshot transfers and backups in progress. The zero value
// is empty, and it is safe for concurrent use.
type pinSet struct {
	mu        sync.Mutex
	transfers map[clock.ProcessID]membership.Position
	backups   []historyPin
}

func (p *pinSet) pinTransfer(peer clock.ProcessID, position membership.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transfers == nil {
		p.transfers = map[clock.ProcessID]membership.Position{}
	}
	p.transfers[peer] = position
}

func (p *pinSet) pinBackup(pin historyPin) (unpin func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backups = append(p.backups, pin)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		i := slices.Index(p.backups, pin)
		p.backups = slices.Delete(p.backups, i, i+1)
	}
}

// collect returns the current pins, and removes those of finished transfers.
func (p *pinSet) collect(peers map[clock.ProcessID]membership.Position) []historyPin {
	p.mu.Lock()
	defer p.mu.Unlock()
	pins := slices.Clone(p.backups)
	for peer, target := range p.transfers {
		if position, found := peers[peer]; found && position.Entries < target.Entries {
			pins = append(pins, historyPin{target, target})
		} else {
			delete(p.transfers, peer)
		}
	}
	return pins
}
