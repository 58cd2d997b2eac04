package logstore

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// Recovered is what a store held when it was opened.
type Recovered struct {
	engine.StoredState
	Application string
	// RetiredView is the view that RetiredEntries belong to.
	RetiredView membership.View
	// Repairs describes what Open does about torn, missing or corrupt files.
	Repairs []string
}

// Open verifies every file and recovers the store. It changes nothing if that
// fails with [wal.ErrCorrupt] or [wal.ErrFormat].
//
// In an empty directory it creates a store with the identity newIdentity. If
// newIdentity is zero, as for an offline tool, the store must exist, and keeps
// the Archive option that it was last opened with.
func Open(fs vfs.FS, newIdentity membership.Voter, options Options) (*Store, *Recovered, error) {
	r, err := scanDirectory(fs, newIdentity, options)
	if err != nil {
		return nil, nil, err
	}
	s := &Store{fs: fs, options: options, index: r.replay.index, snapshots: r.snapshots, receiver: snapshot.NewReceiver(fs)}
	s.options.Application = r.replay.application
	s.options.Archive = r.replay.archive
	if err := r.repairFiles(); err != nil {
		return nil, nil, err
	}
	if options.Volatile {
		return s, r.result, nil
	}
	s.log = r.log
	s.writer, err = startLogWriter(r.log, s.index, r.replay.logState)
	if err != nil {
		return nil, nil, err
	}
	return s, r.result, nil
}

// Inspect returns what [Open] would recover for an offline tool, and changes no file.
func Inspect(fs vfs.FS) (*Recovered, error) {
	r, err := scanDirectory(fs, membership.Voter{}, Options{})
	if err != nil {
		return nil, err
	}
	return r.result, nil
}

// recovery has two phases. scanDirectory only reads, and decides whether the
// store is usable. repairFiles then makes the changes that it planned.
type recovery struct {
	fs        vfs.FS
	snapshots *snapshot.Set
	intact    []snapshot.Info // oldest first, none ahead of the log
	corrupt   []snapshot.CorruptFile
	log       *wal.Log
	replay    *logReplay
	removals  []snapshotRemoval
	// toQuarantine are the entry counts of the snapshots to quarantine.
	toQuarantine []uint64
	result       *Recovered
}

// snapshotRemoval holds the arguments of [snapshot.Set.Remove].
type snapshotRemoval struct {
	entryCount uint64
	keepPrefix string
}

func scanDirectory(fs vfs.FS, newIdentity membership.Voter, options Options) (*recovery, error) {
	quarantined, err := vfs.ListMatching(fs, quarantinedNames)
	if err != nil {
		return nil, err
	}
	r := &recovery{fs: fs, result: &Recovered{Quarantined: len(quarantined) > 0}}
	r.snapshots, r.corrupt, err = snapshot.OpenSet(fs)
	if err != nil {
		return nil, err
	}
	r.intact = r.snapshots.List()
	if err := r.replayLog(options.SegmentBytes); err != nil {
		return nil, err
	}
	isOffline := newIdentity.Process == 0
	if r.replay.firstRecord == nil {
		if files := r.listSnapshotFiles(); len(files) > 0 {
			return nil, wal.NewCorruptionError(snapshot.FileName(files[0]), 0, "the directory has a snapshot but no log")
		}
		if isOffline {
			return nil, ErrEmpty
		}
		r.replay.state.Self = newIdentity
		r.replay.application = options.Application
	}
	if !isOffline {
		r.replay.archive = options.Archive
	}
	if err := r.recoverBase(); err != nil {
		return nil, err
	}
	if err := r.recoverUndelivered(); err != nil {
		return nil, err
	}
	if end := r.log.End(); r.log.HasTornWrite() {
		r.reportRepair("dropped a write that was never synced, from offset %d of segment %d", end.Offset, end.Segment)
	}
	r.result.State = r.replay.state
	r.result.Metadata = r.replay.metadata
	r.result.FullyAcked = r.replay.fullyAcked
	r.result.Application = r.replay.application
	return r, nil
}

func (r *recovery) reportRepair(format string, args ...any) {
	r.result.Repairs = append(r.result.Repairs, fmt.Sprintf(format, args...))
}

// replayLog reads the log, and advances the newest snapshot's metadata to its end.
func (r *recovery) replayLog(segmentBytes int64) (err error) {
	var newest snapshot.Info
	metadata := new(history.Metadata)
	if len(r.intact) > 0 {
		newest = r.intact[len(r.intact)-1]
		metadata, err = r.snapshots.ReadMetadata(newest)
		if err != nil {
			return err
		}
	}
	r.replay = newLogReplay(metadata)
	r.log, err = wal.Open(r.fs, segmentBytes, r.replay.applyRecord)
	if err != nil || newest.Entries <= r.replay.committed.Entries || r.replay.firstRecord == nil {
		return err
	}
	// Only a peer's snapshot whose install was interrupted may be ahead of the log.
	if newest.Position != r.replay.installIntent {
		return r.log.End().NewCorruptionError("the log ends before %s", newest.FileName())
	}
	r.removals = append(r.removals, snapshotRemoval{newest.Entries, supersededPrefix})
	r.intact = r.intact[:len(r.intact)-1]
	return r.replayLog(segmentBytes)
}

// listSnapshotFiles returns the sorted entry counts of the intact and the corrupt snapshots.
func (r *recovery) listSnapshotFiles() (entryCounts []uint64) {
	for _, info := range r.intact {
		entryCounts = append(entryCounts, info.Entries)
	}
	for _, file := range r.corrupt {
		entryCounts = append(entryCounts, file.Entries)
	}
	slices.Sort(entryCounts)
	return entryCounts
}

// recoverBase sets the start of the history, and plans the removal of the
// snapshots that are corrupt or before it.
func (r *recovery) recoverBase() error {
	replay := r.replay
	files := r.listSnapshotFiles()
	replay.base.hadInitialSnapshot = replay.base.hadInitialSnapshot || slices.Contains(files, 0)
	if !replay.hasBaseRecord {
		replay.base.entryCount = inferFormat1Base(files, replay.logStart.Entries, replay.base.entryCount)
	}
	required := replay.base.entryCount
	base, found := chooseBase(baseInput{required: replay.base, logStart: replay.logStart.Entries, intact: r.intact, archive: replay.archive})
	if !found {
		return r.describeLoss(required)
	}
	if replay.metadata.Position != replay.committed {
		return r.log.End().NewCorruptionError("the newest snapshot is not from the history in the log")
	}
	if base.Entries > required {
		r.reportRepair("the history now starts at the snapshot of index %d: %v", base.Index, r.describeLoss(required))
	}
	for _, file := range r.corrupt {
		r.planQuarantine(file.Entries)
		r.reportRepair("quarantined a snapshot: %v", file.Err)
	}
	for _, info := range r.intact {
		switch {
		case info.Entries >= base.Entries:
		case info.Entries < required: // an interrupted compaction or install
			r.removals = append(r.removals, snapshotRemoval{info.Entries, ""})
		default:
			r.planQuarantine(info.Entries)
		}
	}
	replay.base.entryCount = base.Entries
	replay.index.finishRecovery(base, replay.committed)
	return nil
}

func (r *recovery) planQuarantine(entryCount uint64) {
	r.toQuarantine = append(r.toQuarantine, entryCount)
	r.result.Quarantined = true
}

// describeLoss returns the reason why the history cannot start after entryCount entries.
func (r *recovery) describeLoss(entryCount uint64) error {
	for _, file := range r.corrupt {
		if file.Entries == entryCount {
			return file.Err
		}
	}
	if r.replay.logStart.Entries > entryCount {
		return r.newMissingSegmentError(fmt.Sprintf("the history before index %d", r.replay.logStart.Index))
	}
	return wal.NewCorruptionError(snapshot.FileName(entryCount), 0, "the file is missing")
}

func (r *recovery) newMissingSegmentError(contents string) error {
	return wal.Location{Segment: r.log.FirstSegment()}.NewCorruptionError("an earlier segment is missing, with %s", contents)
}

// recoverUndelivered reads the entries that may still be delivered, and removes
// all others from the pending entries.
func (r *recovery) recoverUndelivered() error {
	replay := r.replay
	state := &replay.state
	entries := &r.result.Undelivered
	isRetired := state.Installed.IsZero()
	if isRetired {
		state = &replay.lastInstalled
		entries = &r.result.RetiredEntries
		r.result.RetiredView = state.Installed
	}
	ids, isComplete := replay.selectUndelivered(state)
	if !isComplete {
		if !isRetired {
			return r.newMissingSegmentError("undelivered entries of the installed view")
		}
		ids = nil
	}
	kept := pendingEntries{}
	for _, id := range ids {
		location := replay.pending[id].location
		entry, err := replay.decoder.readEntry(r.log, location)
		if err != nil {
			return err
		}
		kept[id] = loggedEntry{entry, location}
		*entries = append(*entries, entry)
	}
	replay.pending = kept
	return nil
}

func (r *recovery) repairFiles() error {
	if err := snapshot.RemoveTempFiles(r.fs); err != nil {
		return err
	}
	// The log is repaired first, because its base record may not be durable yet.
	if err := r.log.Repair(); err != nil {
		return err
	}
	for _, entryCount := range r.toQuarantine {
		if err := quarantineSnapshot(r.fs, r.snapshots, entryCount); err != nil {
			return err
		}
	}
	for _, removal := range r.removals {
		if err := r.snapshots.Remove(removal.entryCount, removal.keepPrefix); err != nil {
			return err
		}
	}
	return nil
}
