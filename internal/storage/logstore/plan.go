package logstore

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// The history can start only at a snapshot, so several are kept along its length.
const (
	maxSnapshots = 32
	// minSnapshotLimit applies when snapshots are large compared with the retained history.
	minSnapshotLimit = 4
	// Beyond minSnapshotLimit, snapshots use at most Retention.Bytes divided by this.
	snapshotSpaceDivisor = 16
)

// Retention says which history must be kept.
type Retention struct {
	// Released is the index up to which the application needs no message.
	Released uint64
	// Bytes is how much history to keep. With 0, an application without
	// snapshots keeps all that is not released.
	Bytes uint64
	// ExpiredMicros, unless 0, is the group time up to which history has expired. With
	// it and no Bytes, all later history is kept.
	ExpiredMicros uint64
	// Peers are the positions of the nodes that are catching up.
	Peers map[clock.ProcessID]membership.Position
}

// historyPin delays compaction of the history after start, until the end of the
// history is too far beyond reference.
type historyPin struct{ start, reference membership.Position }

type compactionInput struct {
	base, end      membership.Position
	snapshots      []snapshot.Info // oldest first, none before base
	retention      Retention
	pins           []historyPin
	maxPinnedBytes uint64
}

type compactionPlan struct {
	base membership.Position
	// obsolete are the entry counts of the snapshots to remove.
	obsolete []uint64
}

// planCompaction chooses the new base and the snapshots to remove. It is a pure function.
func planCompaction(input compactionInput) compactionPlan {
	plan := compactionPlan{base: input.base}
	pinned := input.listPinnedEntryCounts()
	kept := input.snapshots
	for i, candidate := range slices.Backward(input.snapshots) {
		isBlocked := slices.ContainsFunc(pinned, func(entryCount uint64) bool { return entryCount < candidate.Entries })
		if !isBlocked && input.canBeBase(i) {
			plan.base = candidate.Position
			kept = input.snapshots[i:]
			for _, info := range input.snapshots[:i] {
				plan.obsolete = append(plan.obsolete, info.Entries)
			}
			break
		}
	}
	plan.obsolete = append(plan.obsolete, pruneSnapshots(kept, input.computeSnapshotLimit(), pinned)...)
	return plan
}

// canBeBase reports whether retention allows the removal of the history before snapshot i.
func (in *compactionInput) canBeBase(i int) bool {
	candidate := in.snapshots[i]
	if candidate.UnixMicros != 0 && candidate.UnixMicros <= in.retention.ExpiredMicros {
		return true
	}
	retainsEnough := in.end.Bytes-candidate.Bytes >= in.retention.Bytes && (in.retention.Bytes > 0 || in.retention.ExpiredMicros == 0)
	if candidate.HasState {
		// If the newest snapshot is found corrupt, the previous one and the log replace it.
		return retainsEnough && i < len(in.snapshots)-1
	}
	isReleased := in.retention.Released > 0 && candidate.Index <= in.retention.Released
	return isReleased || retainsEnough && in.retention.Bytes > 0
}

func (in *compactionInput) listPinnedEntryCounts() (entryCounts []uint64) {
	maxLag := in.maxPinnedBytes + in.retention.Bytes
	if len(in.snapshots) > 0 {
		maxLag += 4 * uint64(in.snapshots[len(in.snapshots)-1].Size) // a large state takes long to transfer
	}
	pins := slices.Clone(in.pins)
	for _, position := range in.retention.Peers {
		pins = append(pins, historyPin{position, position})
	}
	for _, pin := range pins {
		if pin.start.Entries >= in.base.Entries && in.end.Bytes <= pin.reference.Bytes+maxLag {
			entryCounts = append(entryCounts, pin.start.Entries)
		}
	}
	return entryCounts
}

// computeSnapshotLimit returns how many snapshots to keep. The history exceeds
// Retention.Bytes by up to the distance between two of them.
func (in *compactionInput) computeSnapshotLimit() int {
	if len(in.snapshots) == 0 || !in.snapshots[len(in.snapshots)-1].HasState {
		return maxSnapshots
	}
	retainedBytes := in.retention.Bytes
	if in.retention.ExpiredMicros != 0 {
		retainedBytes = max(retainedBytes, in.end.Bytes-in.base.Bytes)
	}
	size := uint64(max(1, in.snapshots[len(in.snapshots)-1].Size))
	return int(min(max(retainedBytes/snapshotSpaceDivisor/size, minSnapshotLimit), maxSnapshots))
}

// pruneSnapshots returns the entry counts of the snapshots in excess of limit.
// Each is the one whose removal leaves the smallest gap. It never chooses the
// oldest, the newest or a pinned one.
func pruneSnapshots(snapshots []snapshot.Info, limit int, pinned []uint64) (obsolete []uint64) {
	kept := slices.Clone(snapshots)
	gapWithout := func(i int) uint64 { return kept[i+1].Bytes - kept[i-1].Bytes }
	for len(kept) > limit {
		best := 0
		for i := 1; i < len(kept)-1; i++ {
			if !slices.Contains(pinned, kept[i].Entries) && (best == 0 || gapWithout(i) <= gapWithout(best)) {
				best = i
			}
		}
		if best == 0 {
			break
		}
		obsolete = append(obsolete, kept[best].Entries)
		kept = slices.Delete(kept, best, best+1)
	}
	return obsolete
}
