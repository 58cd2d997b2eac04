package logstore

import (
	"cmp"
	"errors"
	"io"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/backup"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

const (
	backupChunkBytes  = 4 << 20
	restoreBatchBytes = 8 << 20
)

// ErrNotEmpty means that the destination of [Restore] already holds a store.
var ErrNotEmpty = errors.New("the directory already holds a store: restore into a new one")

// Backup writes the history delivered so far, while the store stays in use.
func (s *Store) Backup(output io.Writer, process clock.ProcessID, group membership.GroupID) (backup.Manifest, error) {
	s.maintenanceMu.Lock()
	seed, _ := s.SeedSnapshot() // zero if there is none
	_, end := s.Bounds()
	unpin := s.pins.pinBackup(historyPin{start: seed.Position, reference: end})
	s.maintenanceMu.Unlock()
	defer unpin()

	manifest := backup.Manifest{Process: process, Group: group, End: end, SnapshotBytes: uint64(seed.Size), Application: s.options.Application}
	writer := backup.NewWriter(output, manifest)
	chunks := s.NewSnapshotReader(seed)
	for offset := int64(0); offset < seed.Size; offset += backupChunkBytes {
		chunk, err := chunks.ReadChunk(offset, backupChunkBytes)
		if err != nil {
			return manifest, err
		}
		if err := writer.WriteSnapshotChunk(chunk); err != nil {
			return manifest, err
		}
	}
	cursor := s.ReadAfter(seed.Entries)
	cursor.copyCached = true
	for range end.Entries - seed.Entries {
		delivery, err := cursor.Next()
		if err != nil {
			return manifest, err
		}
		if err := writer.WriteEntry(delivery.Entry); err != nil {
			return manifest, err
		}
	}
	return manifest, writer.Flush()
}

// Restore creates a store from a backup, or removes its files if that fails.
// The store takes identity, with the backup's process if identity.Process is 0.
// No view contains that identity, so it has no vote.
func Restore(fs vfs.FS, input io.Reader, identity membership.Voter, options Options) error {
	existing, err := vfs.ListMatching(fs, dataNames)
	if err != nil {
		return err
	}
	if len(existing) > 0 {
		return ErrNotEmpty
	}
	reader, err := backup.NewReader(input)
	if err != nil {
		return err
	}
	identity.Process = cmp.Or(identity.Process, reader.Manifest.Process)
	options.Application = reader.Manifest.Application
	s, _, err := Open(fs, identity, options)
	if err == nil {
		err = errors.Join(s.loadBackup(reader, identity), s.Close())
	}
	if err != nil {
		return errors.Join(err, vfs.RemoveMatching(fs, dataNames), snapshot.RemoveTempFiles(fs), wal.RemoveSpares(fs))
	}
	return nil
}

func (s *Store) loadBackup(reader *backup.Reader, identity membership.Voter) error {
	metadata, err := s.loadBackupSnapshot(reader)
	if err != nil {
		return err
	}
	// A backup starts from a confirmed snapshot.
	state := membership.State{Self: identity, Group: reader.Manifest.Group, Verification: membership.Verification{ConfirmedEntries: metadata.Entries}}
	var ops []engine.StorageOp
	writtenBytes := metadata.Bytes
	for metadata.Entries < reader.Manifest.End.Entries {
		entry, err := reader.ReadEntry()
		if err != nil {
			return err
		}
		delivery, _ := metadata.Apply(entry)
		ops = append(ops, engine.StorageOp{Entry: entry}, engine.StorageOp{Deliver: delivery})
		if metadata.Bytes-writtenBytes >= restoreBatchBytes {
			if _, err := s.Write(ops); err != nil {
				return err
			}
			ops = ops[:0]
			writtenBytes = metadata.Bytes
		}
	}
	if err := reader.CheckEnd(metadata.Position); err != nil {
		return err
	}
	// The group is written last: recovery refuses a partly restored store, which has none.
	state.AppliedEntries = metadata.Entries
	ops = append(ops, engine.StorageOp{State: &state})
	if _, err := s.Write(ops); err != nil {
		return err
	}
	return s.Seal()
}

// loadBackupSnapshot installs the backup's snapshot, if it has one, and returns
// the metadata at which its entries start.
func (s *Store) loadBackupSnapshot(reader *backup.Reader) (*history.Metadata, error) {
	result := engine.WriteResult{Installed: new(history.Metadata)}
	size := reader.Manifest.SnapshotBytes
	for offset := uint64(0); offset < size; {
		chunk, err := reader.ReadSnapshotChunk()
		if err != nil {
			return nil, err
		}
		if err := s.receiveChunk(offset, size, chunk, &result); err != nil {
			return nil, err
		}
		offset += uint64(len(chunk))
	}
	return result.Installed, result.Rejected
}
