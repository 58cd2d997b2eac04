package logstore

import (
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// receiveChunk stores a chunk of a peer's snapshot file of fileSize bytes, and
// installs the snapshot after the last. An invalid snapshot sets
// result.Rejected; the returned error is a failure of this store.
func (s *Store) receiveChunk(offset, fileSize uint64, data []byte, result *engine.WriteResult) error {
	err := s.receiver.WriteChunk(offset, data)
	if errors.Is(err, wal.ErrCorrupt) {
		result.Rejected = err
		return nil
	}
	if err != nil || offset+uint64(len(data)) < fileSize {
		return err
	}
	info, metadata, err := s.receiver.Finish()
	if errors.Is(err, wal.ErrCorrupt) || errors.Is(err, wal.ErrFormat) {
		return s.rejectSnapshot(err, result)
	}
	if err != nil {
		return err
	}
	isInitial := s.acceptsInitialSnapshot(info)
	if _, end := s.Bounds(); !isInitial && info.Entries <= end.Entries {
		return s.rejectSnapshot(fmt.Errorf("the received snapshot is at entry %d, not after the local history's %d entries", info.Entries, end.Entries), result)
	}
	if s.options.ValidateSnapshot != nil {
		if err := s.options.ValidateSnapshot(info); err != nil {
			result.Unusable = true
			return s.rejectSnapshot(err, result)
		}
	}
	result.Installed = metadata
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	if isInitial {
		return s.addInitialSnapshot(snapshot.ReceivedTemp, info)
	}
	return s.installSnapshot(info)
}

func (s *Store) rejectSnapshot(reason error, result *engine.WriteResult) error {
	result.Rejected = reason
	return s.snapshots.RemoveTemp(snapshot.ReceivedTemp)
}

// installSnapshot replaces the history with the received snapshot. The install
// record is the commit point. The old history could not be compared with the
// group's, so its files are kept until the next install.
func (s *Store) installSnapshot(info snapshot.Info) error {
	oldSnapshots := s.snapshots.List()
	_, oldEnd := s.Bounds()
	firstKeptSegment, err := s.commitInstall(info)
	if err != nil {
		return err
	}
	s.index.reset(info.Position)

	keepPrefix := ""
	if s.log != nil && oldEnd.Entries > 0 {
		keepPrefix = supersededPrefix
	}
	err = vfs.RemoveMatching(s.fs, supersededNames)
	for _, old := range oldSnapshots {
		err = errors.Join(err, s.snapshots.Remove(old.Entries, keepPrefix))
	}
	if err != nil || s.log == nil {
		return err
	}
	return s.log.Drop(firstKeptSegment, keepPrefix)
}

func (s *Store) commitInstall(info snapshot.Info) (firstKeptSegment uint64, err error) {
	if s.writer == nil {
		return 0, s.snapshots.Add(snapshot.ReceivedTemp, info)
	}
	if err := s.writer.writeInstallIntent(info.Position); err != nil {
		return 0, err
	}
	if err := s.snapshots.Add(snapshot.ReceivedTemp, info); err != nil {
		return 0, err
	}
	return s.writer.restartAt(info.Position)
}
