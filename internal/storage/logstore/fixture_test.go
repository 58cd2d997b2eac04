package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
)

var (
	testIdentity = membership.Voter{Process: 1, Store: 7}
	testEpoch    = membership.Epoch{Counter: 1, Proposer: testIdentity}
	smallOptions = Options{SegmentBytes: 1 << 10, Archive: true}
)

// testStore drives a store as a node does. Entry n has the payload newPayload(n).
type testStore struct {
	*Store
	t         *testing.T
	disk      *vfs.Mem
	recovered *Recovered
	metadata  *history.Metadata
}

func newPayload(number uint64) string { return fmt.Sprintf("%-200d", number) }

func openTestStore(t *testing.T, disk *vfs.Mem, options Options) *testStore {
	t.Helper()
	store, recovered, err := Open(disk, testIdentity, options)
	testutil.RequireNoError(t, err)
	return &testStore{store, t, disk, recovered, recovered.Metadata}
}

// newVoterStore returns an empty store that has installed a view of testEpoch.
func newVoterStore(t *testing.T, options Options) *testStore {
	s := openTestStore(t, vfs.NewMem(), options)
	s.writeSynced(engine.StorageOp{State: &membership.State{Self: testIdentity, Installed: membership.View{Epoch: testEpoch}}})
	return s
}

func (s *testStore) writeSynced(ops ...engine.StorageOp) engine.WriteResult {
	s.t.Helper()
	result, err := s.Write(append(ops, engine.StorageOp{SyncSequence: 1}))
	testutil.RequireNoError(s.t, err)
	return result
}

// appendNext logs the entry after the delivered ones.
func (s *testStore) appendNext() *history.Entry {
	entry := storagetest.NewEntry(testEpoch, s.metadata.Entries+1, newPayload(s.metadata.Entries+1))
	s.writeSynced(engine.StorageOp{Entry: entry})
	return entry
}

func (s *testStore) deliverEntries(count int) (last *history.Entry) {
	for range count {
		last = s.appendNext()
		delivery, _ := s.metadata.Apply(last)
		s.CacheDelivery(delivery)
		s.writeSynced(engine.StorageOp{Deliver: delivery})
	}
	return last
}

func (s *testStore) trySnapshot(state string) error {
	info, err := s.WriteSnapshot(s.metadata.Freeze(), storagetest.WriteString(state), nil)
	if err != nil {
		return err
	}
	return s.CommitSnapshot(info)
}

// deliverAndSnapshot takes snapshotCount snapshots, each after ten more entries.
func (s *testStore) deliverAndSnapshot(snapshotCount int) {
	for range snapshotCount {
		s.deliverEntries(10)
		testutil.RequireNoError(s.t, s.trySnapshot(fmt.Sprint("state ", s.metadata.Entries)))
	}
}

// compactTo compacts with the retention that makes entryCount the base.
func (s *testStore) compactTo(entryCount uint64) error {
	info, _ := s.FindSnapshot(entryCount)
	return s.Compact(Retention{Bytes: s.metadata.Bytes - info.Bytes})
}

// newestAsChunk returns the newest snapshot as a peer receives it.
func (s *testStore) newestAsChunk() engine.StorageOp {
	info, _ := s.NewestSnapshot()
	return engine.StorageOp{Chunk: &wire.SnapshotChunk{Size: uint64(info.Size), Data: storagetest.ReadFile(s.t, s.disk, info.FileName())}}
}

func (s *testStore) readSeedState() (state string) {
	s.t.Helper()
	if info, found := s.SeedSnapshot(); found {
		testutil.RequireNoError(s.t, s.ReadSnapshotState(info, func(r io.Reader) error {
			data, err := io.ReadAll(r)
			state = string(data)
			return err
		}))
	}
	return state
}

// verifyHistory reads from the base to the end, and checks every payload.
func (s *testStore) verifyHistory() error {
	base, end := s.Bounds()
	cursor := s.ReadAfter(base.Entries)
	for number := base.Entries + 1; number <= end.Entries; number++ {
		delivery, err := cursor.Next()
		if err != nil {
			return err
		}
		if payload, _ := history.NextMessage(delivery.Body); string(payload) != newPayload(number) {
			return fmt.Errorf("entry %d has the payload %.20q", number, payload)
		}
	}
	return nil
}

func (s *testStore) assertHistory(expectedBase, expectedEnd uint64) {
	s.t.Helper()
	if base, end := s.Bounds(); base.Entries != expectedBase || end.Entries != expectedEnd {
		s.t.Fatalf("the history is from entry %d to %d, expected %d to %d", base.Entries, end.Entries, expectedBase, expectedEnd)
	}
	testutil.RequireNoError(s.t, s.verifyHistory())
}

func (s *testStore) backupAndRestore() *testStore {
	s.t.Helper()
	var stream bytes.Buffer
	_, err := s.Backup(&stream, 1, 1)
	disk := vfs.NewMem()
	testutil.RequireNoError(s.t, errors.Join(err, Restore(disk, &stream, testIdentity, smallOptions)))
	return openTestStore(s.t, disk, smallOptions)
}
