package logstore

import (
	"io"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/backup"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// InspectBackup verifies a backup as [Restore] does, and returns the metadata at
// its end. It writes no file, and holds one block in memory at a time.
func InspectBackup(input io.Reader) (backup.Manifest, *history.Metadata, error) {
	reader, err := backup.NewReader(input)
	if err != nil {
		return backup.Manifest{}, nil, err
	}
	manifest := reader.Manifest
	metadata := new(history.Metadata)
	if manifest.SnapshotBytes > 0 {
		metadata, err = snapshot.VerifyStream(&snapshotStream{reader: reader}, int64(manifest.SnapshotBytes), "the backup's snapshot")
		if err != nil {
			return manifest, nil, err
		}
	}
	for metadata.Entries < manifest.End.Entries {
		entry, err := reader.ReadEntry()
		if err != nil {
			return manifest, nil, err
		}
		metadata.Apply(entry)
	}
	return manifest, metadata, reader.CheckEnd(metadata.Position)
}

// snapshotStream joins a backup's snapshot chunks.
type snapshotStream struct {
	reader *backup.Reader
	unread []byte
}

func (s *snapshotStream) Read(p []byte) (count int, err error) {
	if len(s.unread) == 0 {
		s.unread, err = s.reader.ReadSnapshotChunk()
	}
	count = copy(p, s.unread)
	s.unread = s.unread[count:]
	return count, err
}
