package sim

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// cutPowerMidWrite lets a few more calls to the disk through. It may also wait for
// the next start, and so occur in the middle of recovery.
func (s *simulation) cutPowerMidWrite(h *Host) {
	if s.scenario.store.Volatile {
		return
	}
	if s.withChance(0.3) {
		s.cutPower(h)
	}
	remainingCalls := s.rand.IntN(8)
	countsOnlyRareCalls := s.withChance(0.5)
	hasFailed := false
	h.disk.SetFault(func(op vfs.Op, _ string) error {
		if !countsOnlyRareCalls || op != vfs.OpWrite && op != vfs.OpSync {
			remainingCalls--
		}
		hasFailed = hasFailed || remainingCalls < 0 && s.faultsAllowed()
		if hasFailed {
			return errPowerCut
		}
		return nil
	})
}

// failSync fails the next sync as Linux does. The process then restarts without a reboot.
func (s *simulation) failSync(h *Host) {
	if s.scenario.store.Volatile {
		return
	}
	h.disk.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync && s.faultsAllowed() {
			return vfs.ErrWriteback
		}
		return nil
	})
}

func (s *simulation) fillDisk(h *Host) {
	if s.scenario.store.Volatile {
		return
	}
	disk := h.disk
	h.Logf("has a full disk")
	disk.SetCapacity(disk.UsedBytes() + 1 + s.rand.Int64N(2000))
	s.schedule(s.drawOutage()+Timeout, nil, func() { disk.SetCapacity(0) })
}

func (s *simulation) stallDisk(h *Host) {
	h.diskStalledUntil = s.now + s.drawOutage() + pick(s, 0, 4*Timeout)
	h.Logf("has a hung disk until %v", h.diskStalledUntil)
}

func (s *simulation) loseDisk(h *Host) {
	if s.mayWipe(h.machine) {
		s.kill(h)
		s.wipe(h.machine)
	}
}

func (s *simulation) mayReplaceDisk(h *Host) bool {
	return !s.scenario.store.Volatile && !h.hasBitRot && !h.isRolledBack && s.mayWipe(h.machine)
}

// swapDisk starts a node without its disk, and another time puts that back.
func (s *simulation) swapDisk(h *Host) {
	if !s.mayReplaceDisk(h) {
		return
	}
	s.kill(h)
	spare := h.spareDisk
	h.spareDisk = savedDisk{h.disk, h.self}
	s.wipe(h.machine)
	if spare.disk != nil {
		h.Logf("gets its earlier disk back")
		h.disk = spare.disk
		h.self = spare.self
	}
}

// restoreBackup replaces a disk with one restored from any node's backup.
func (s *simulation) restoreBackup(h *Host) {
	source := pick(s, s.machines...).host
	if !s.mayReplaceDisk(h) || source == nil || source.hasBitRot || !source.driver.Ready() {
		return
	}
	var stream bytes.Buffer
	if _, err := source.driver.Backup(&stream); err != nil {
		source.Failf("backup: %v", err)
	}
	s.kill(h)
	s.wipe(h.machine)
	h.Logf("is restored from a backup of n%d", source.id)
	identity := membership.Voter{Process: h.id, Store: membership.StoreID(s.rand.Uint64())}
	if err := logstore.Restore(h.disk, &stream, identity, s.scenario.store); err != nil {
		h.Failf("restoring a backup: %v", err)
	}
	s.counts[Backups]++
	for _, send := range s.oracle.sends { // all that a backup holds counts as a replay
		send.wasApplied = send.wasApplied || send.index != 0
	}
}

// rollBackDisk copies a disk, and another time puts the copy back without telling the
// node. The protocol detects that if the node then reaches every other one.
func (s *simulation) rollBackDisk(h *Host) {
	if s.scenario.store.Volatile || h.hasBitRot {
		return
	}
	if h.diskCopy.disk == nil || h.diskCopy.self != h.self {
		h.diskCopy = savedDisk{h.disk.Clone(), h.self}
		return
	}
	isUnreachable := func(m *machine) bool { return m.host == nil || !m.host.Running() || !m.host.driver.Ready() }
	if !s.mayReplaceDisk(h) || !s.oracle.hasQuorumWithout(h.machine, true) || slices.ContainsFunc(s.machines, isUnreachable) {
		return
	}
	s.faultsPausedUntil = s.now + 2*Timeout
	s.network.healAll()
	for _, m := range s.machines {
		m.disk.SetCapacity(0)
	}
	s.kill(h)
	h.Logf("is rolled back to an earlier copy")
	h.disk = h.diskCopy.disk
	h.diskCopy = savedDisk{}
	h.isRolledBack = true
	s.counts[Rollbacks]++
	s.start(h.machine)
}

// flipBit corrupts a file. It spares the newest segment, whose end cannot be distinguished
// from a torn write.
func (s *simulation) flipBit(h *Host) {
	if !s.mayReplaceDisk(h) {
		return
	}
	names, _ := h.disk.List()
	segments := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, "log-") })
	targets := slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "snap-") })
	targets = append(targets, segments[:max(0, len(segments)-2)]...)
	if len(targets) == 0 {
		return
	}
	name := pick(s, targets...)
	h.Logf("has a bit flipped in %s", name)
	h.disk.FlipBit(name, s.rand.Uint64())
	h.hasBitRot = true
	s.counts[BitFlips]++
	if h.Running() && s.withChance(0.5) {
		_, _ = h.driver.Backup(io.Discard) // it reads the files, and so may start a repair
	}
}
