package driver

import (
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

// newTestStore returns a store with five delivered entries of equal size, and the position
// after each count of them. If isCompacted, it has snapshots at four and five entries, and
// keeps only the last entry.
func newTestStore(t *testing.T, fs *vfs.Mem, isCompacted bool) (*logstore.Store, []membership.Position) {
	t.Helper()
	store, recovered, err := logstore.Open(fs, membership.Voter{Process: 1, Store: 1}, logstore.Options{SegmentBytes: 1 << 16})
	testutil.RequireNoError(t, err)
	positions := []membership.Position{{}}
	for number := range uint64(5) {
		entry := storagetest.NewEntry(membership.Epoch{}, number+1, "x")
		delivered, _ := recovered.Metadata.Apply(entry)
		store.CacheDelivery(delivered)
		_, err = store.Write([]engine.StorageOp{{Entry: entry}, {Deliver: delivered, SyncSequence: number + 1}})
		testutil.RequireNoError(t, err)
		positions = append(positions, delivered.After)
		if !isCompacted || number < 3 {
			continue
		}
		info, err := store.WriteSnapshot(recovered.Metadata.Freeze(), storagetest.WriteString(strings.Repeat("state", 200)), nil)
		testutil.RequireNoError(t, err)
		testutil.RequireNoError(t, store.CommitSnapshot(info))
		store.SetVerification(membership.Verification{ConfirmedEntries: info.Entries})
		testutil.RequireNoError(t, store.Compact(logstore.Retention{}))
	}
	return store, positions
}

func TestCatchUpServer_ServesEntries(t *testing.T) {
	store, positions := newTestStore(t, vfs.NewMem(), false)
	forked := positions[3]
	forked.Hash++
	server := NewCatchUpServer(store, 2, positions[2].Bytes)
	for _, test := range []struct {
		name              string
		after             membership.Position
		expectedSequences []uint64
		expectedResult    wire.FetchResult
	}{
		{"from the start", positions[0], []uint64{1, 2}, wire.FetchMore},
		{"continuation", positions[2], []uint64{3, 4}, wire.FetchMore},
		{"earlier position", positions[1], []uint64{2, 3}, wire.FetchMore},
		{"another history", forked, nil, wire.FetchForked},
		{"last entry", positions[4], []uint64{5}, wire.FetchCaughtUp},
		{"at the end", positions[5], nil, wire.FetchCaughtUp},
	} {
		frames, err := server.Serve(&wire.Fetch{RequestID: 7, After: test.after})
		testutil.RequireNoError(t, err)
		var sequences []uint64
		for _, frame := range frames[:len(frames)-1] {
			sequences = append(sequences, frame.(*wire.CatchUpEntry).Entry.Sequence)
		}
		testutil.AssertEqual(t, test.name+": entries", sequences, test.expectedSequences)
		testutil.AssertEqual(t, test.name+": last frame", frames[len(frames)-1], &wire.FetchDone{RequestID: 7, Result: test.expectedResult})
	}
}

func TestCatchUpServer_ServesSnapshotOfCompactedHistory(t *testing.T) {
	const chunkBytes = 300
	fs := vfs.NewMem()
	store, positions := newTestStore(t, fs, true)
	expected := storagetest.ReadFile(t, fs, storagetest.ListFiles(t, fs, "snap-")[1])
	server := NewCatchUpServer(store, 2, chunkBytes)
	request := &wire.Fetch{After: positions[1]}
	for expectedData := range slices.Chunk(expected, chunkBytes) {
		frames, err := server.Serve(request)
		testutil.RequireNoError(t, err)
		testutil.AssertEqual(t, "chunk", frames[0], &wire.SnapshotChunk{
			SnapshotEntries: 5, Size: uint64(len(expected)), Offset: request.Offset, Confirmed: true, Data: expectedData,
		})
		request.SnapshotEntries = 5
		request.Offset += chunkBytes
	}
}

func TestCatchUpServer_ReportsCorruptSnapshot(t *testing.T) {
	fs := vfs.NewMem()
	store, _ := newTestStore(t, fs, true)
	fs.FlipBit(storagetest.ListFiles(t, fs, "snap-")[1], 8*500)
	frames, err := NewCatchUpServer(store, 2, 1<<20).Serve(&wire.Fetch{RequestID: 7})
	testutil.AssertErrorIs(t, err, wal.ErrCorrupt)
	testutil.AssertEqual(t, "first frame", frames[0], &wire.FetchDone{RequestID: 7, Result: wire.FetchFailed})
}
