package logstore

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

const (
	// Files with these prefixes are kept for the operator. The store never reads them.
	quarantinePrefix = "damaged-"
	supersededPrefix = "superseded-"

	dataPattern = "(" + snapshot.NamePattern + "|" + wal.SegmentPattern + ")"
)

// The patterns are anchored, because the directory may also hold the user's files.
var (
	snapshotNames    = compileAnchored(snapshot.NamePattern)
	segmentNames     = compileAnchored(wal.SegmentPattern)
	dataNames        = compileAnchored(dataPattern)
	quarantinedNames = compileAnchored(quarantinePrefix + `([0-9a-f]{16}-)?` + dataPattern)
	supersededNames  = compileAnchored(supersededPrefix + dataPattern)
)

func compileAnchored(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }

func formatTaggedPrefix(tag uint64) string { return fmt.Sprintf("%s%016x-", quarantinePrefix, tag) }

// quarantineSnapshot renames a snapshot without overwriting an earlier
// quarantined file of the same position.
func quarantineSnapshot(fs vfs.FS, snapshots *snapshot.Set, entryCount uint64) error {
	existing, err := vfs.ListMatching(fs, quarantinedNames)
	if err != nil {
		return err
	}
	prefix := quarantinePrefix
	for tag := uint64(1); slices.Contains(existing, prefix+snapshot.FileName(entryCount)); tag++ {
		prefix = formatTaggedPrefix(tag)
	}
	return snapshots.Remove(entryCount, prefix)
}

// QuarantineFiles renames the files of a store that is not open, so that [Open]
// creates a new one. tag makes the names unique. The newest segment is renamed
// last: without it, the rest could be mistaken for a complete store.
func QuarantineFiles(fs vfs.FS, tag membership.StoreID) error {
	snapshots, snapshotsErr := vfs.ListMatching(fs, snapshotNames)
	segments, segmentsErr := vfs.ListMatching(fs, segmentNames)
	if err := errors.Join(snapshotsErr, segmentsErr); err != nil {
		return err
	}
	for _, name := range slices.Concat(snapshots, segments) {
		if err := fs.Rename(name, formatTaggedPrefix(uint64(tag))+name); err != nil {
			return err
		}
		if err := fs.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// QuarantineSnapshots renames the snapshots at or after entryCount entries,
// whose state is wrong or corrupt. If that includes the one at the base, close
// the store: [Open] chooses another base or reports corruption.
func (s *Store) QuarantineSnapshots(entryCount uint64) (err error) {
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	for _, info := range slices.Backward(s.snapshots.List()) {
		if info.Entries >= entryCount {
			err = errors.Join(err, quarantineSnapshot(s.fs, s.snapshots, info.Entries))
		}
	}
	return errors.Join(err, s.fs.Sync())
}
