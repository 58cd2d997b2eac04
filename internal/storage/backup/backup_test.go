package backup_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/backup"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

func decodeBackup(data []byte) (summary string, err error) {
	reader, err := backup.NewReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	chunk, err := reader.ReadSnapshotChunk()
	if err != nil {
		return "", err
	}
	entry, err := reader.ReadEntry()
	if err != nil {
		return "", err
	}
	payload, _ := history.NextMessage(entry.Body)
	return fmt.Sprintf("%s %s %s", reader.Manifest.Application, chunk, payload), nil
}

func TestReader_AcceptsOnlyTheExactStream(t *testing.T) {
	var output bytes.Buffer
	writer := backup.NewWriter(&output, backup.Manifest{Process: 1, SnapshotBytes: 5, Application: "app"})
	testutil.RequireNoError(t, errors.Join(writer.WriteSnapshotChunk([]byte("chunk")), writer.WriteEntry(storagetest.NewEntry(membership.Epoch{}, 1, "payload")), writer.Flush()))
	data := output.Bytes()
	if summary, err := decodeBackup(data); summary != "app chunk payload" {
		t.Fatalf("decoded %q: %v", summary, err)
	}
	for offset := range data {
		_, err := decodeBackup(data[:offset])
		testutil.RequireErrorIs(t, err, wal.ErrCorrupt)

		flipped := bytes.Clone(data)
		flipped[offset] ^= 0x10
		_, err = decodeBackup(flipped)
		switch {
		case offset < 8:
			testutil.RequireErrorIs(t, err, backup.ErrNotBackup)
		case offset < 12:
			testutil.RequireErrorIs(t, err, wal.ErrFormat)
		default:
			testutil.RequireErrorIs(t, err, wal.ErrCorrupt)
		}
	}
}
