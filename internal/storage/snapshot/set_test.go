package snapshot_test

import (
	"errors"
	"io"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

func addSnapshot(t *testing.T, set *snapshot.Set, entryCount uint64, state string) snapshot.Info {
	t.Helper()
	info, err := set.WriteTemp(&history.Metadata{Position: membership.Position{Entries: entryCount}}, storagetest.WriteString(state), nil)
	testutil.RequireNoError(t, errors.Join(err, set.Add(snapshot.LocalTemp, info)))
	return info
}

func newSet(t *testing.T) (*vfs.Mem, *snapshot.Set) {
	fs := vfs.NewMem()
	set, _, err := snapshot.OpenSet(fs)
	testutil.RequireNoError(t, err)
	return fs, set
}

func readChunks(set *snapshot.Set, info snapshot.Info, consume func(offset uint64, chunk []byte) error) error {
	const chunkBytes = 7
	reader := set.NewChunkReader(info)
	for offset := int64(0); offset < info.Size; offset += chunkBytes {
		chunk, err := reader.ReadChunk(offset, chunkBytes)
		if err != nil {
			return err
		}
		if err := consume(uint64(offset), chunk); err != nil {
			return err
		}
	}
	return nil
}

func TestOpenSet_SeparatesCorruptAndMisnamedFiles(t *testing.T) {
	fs, set := newSet(t)
	flipped, intact := addSnapshot(t, set, 1, "one"), addSnapshot(t, set, 2, "two")
	fs.FlipBit(flipped.FileName(), 200)
	testutil.RequireNoError(t, vfs.WriteFile(fs, snapshot.FileName(3), storagetest.ReadFile(t, fs, intact.FileName())))
	set, corrupt, err := snapshot.OpenSet(fs)
	testutil.RequireNoError(t, err)
	if infos := set.List(); len(infos) != 1 || !infos[0].IsSameFile(intact) || infos[0].Format != wal.Format {
		t.Errorf("the intact snapshots are %+v", infos)
	}
	if len(corrupt) != 2 || corrupt[0].Entries != 1 || corrupt[1].Entries != 3 {
		t.Errorf("the corrupt snapshots are %+v", corrupt)
	}
}

func TestSet_ReadsDistinguishCorruptionFromRemoval(t *testing.T) {
	name := snapshot.FileName(5)
	for cause, test := range map[string]struct {
		change   func(*vfs.Mem, *snapshot.Set)
		expected error
	}{
		"flipped": {func(fs *vfs.Mem, _ *snapshot.Set) { fs.FlipBit(name, 200) }, wal.ErrCorrupt},
		"truncated": {func(fs *vfs.Mem, _ *snapshot.Set) {
			_ = vfs.WriteFile(fs, name, storagetest.ReadFile(t, fs, name)[:30])
		}, wal.ErrCorrupt},
		"missing":   {func(fs *vfs.Mem, _ *snapshot.Set) { _ = fs.Remove(name) }, wal.ErrCorrupt},
		"compacted": {func(_ *vfs.Mem, set *snapshot.Set) { _ = set.Remove(5, "") }, wal.ErrDropped},
		"replaced":  {func(_ *vfs.Mem, set *snapshot.Set) { addSnapshot(t, set, 5, "other") }, wal.ErrDropped},
	} {
		t.Run(cause, func(t *testing.T) {
			fs, set := newSet(t)
			info := addSnapshot(t, set, 5, "state")
			test.change(fs, set)
			testutil.RequireErrorIs(t, set.ReadState(info, func(io.Reader) error { return nil }), test.expected)
			testutil.RequireErrorIs(t, readChunks(set, info, func(uint64, []byte) error { return nil }), test.expected)
		})
	}
}

func TestReceiver_AssemblesChunksInSequence(t *testing.T) {
	_, source := newSet(t)
	sent := addSnapshot(t, source, 5, "state")
	receiver := snapshot.NewReceiver(vfs.NewMem())
	testutil.RequireErrorIs(t, receiver.WriteChunk(7, []byte("no first chunk")), wal.ErrCorrupt)
	testutil.RequireNoError(t, errors.Join(receiver.WriteChunk(0, []byte("abandoned")), readChunks(source, sent, receiver.WriteChunk)))
	received, metadata, err := receiver.Finish()
	testutil.RequireNoError(t, err)
	if !received.IsSameFile(sent) || metadata.Entries != 5 {
		t.Errorf("received %+v, expected %+v", received, sent)
	}
}
