package logstore

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestCursor_ReportsCorruptionWhileRunning(t *testing.T) {
	for name, corrupt := range map[string]func(disk *vfs.Mem, name string){
		"flipped": func(disk *vfs.Mem, name string) { disk.FlipBit(name, 8*500) },
		"truncated": func(disk *vfs.Mem, name string) {
			_ = vfs.WriteFile(disk, name, storagetest.ReadFile(t, disk, name)[:500])
		},
		"missing": func(disk *vfs.Mem, name string) { _ = disk.Remove(name) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newVoterStore(t, smallOptions)
			s.deliverEntries(20)
			corrupt(s.disk, storagetest.ListFiles(t, s.disk, "log-")[1])
			testutil.RequireErrorIs(t, s.verifyHistory(), wal.ErrCorrupt)
			_, err := s.Backup(io.Discard, 1, 1)
			testutil.RequireErrorIs(t, err, wal.ErrCorrupt)

			testutil.RequireNoError(t, errors.Join(s.Close(), QuarantineFiles(s.disk, 1)))
			s = openTestStore(t, s.disk, smallOptions)
			s.deliverEntries(3)
			s.assertHistory(0, 3)
		})
	}
}

func TestCursor_ReadsModifiedPayloadFromLog(t *testing.T) {
	s := newVoterStore(t, Options{SegmentBytes: 1 << 10, CacheBytes: 1 << 20})
	for range 3 {
		s.deliverEntries(2).Body[5] = 'x'
	}
	uncommitted := s.appendNext()
	delivery, _ := s.metadata.Apply(uncommitted)
	s.CacheDelivery(delivery)
	uncommitted.Body[5] = 'x'
	s.assertHistory(0, 7)
	s.backupAndRestore().assertHistory(0, 7)
}

func TestCursor_ReportsModifiedPayloadInMemory(t *testing.T) {
	s := newVoterStore(t, Options{Volatile: true})
	s.deliverEntries(2).Body[5] = 'x'
	testutil.RequireErrorIs(t, s.verifyHistory(), ErrPayloadModified)
	_, err := s.Backup(io.Discard, 1, 1)
	testutil.RequireErrorIs(t, err, ErrPayloadModified)
}

func TestCompact_MeetsRetentionBoundAfterLargerSegments(t *testing.T) {
	const retainBytes = 200 << 10
	// The proportions are those of adding 50 MiB of retention to a default log of 400 MiB.
	s := newVoterStore(t, Options{SegmentBytes: retainBytes * 32 / 50, Archive: true})
	writeLog := func(totalBytes, snapshotIntervalBytes uint64, retention Retention) (peakBytes int64) {
		start := s.metadata.Bytes
		for s.metadata.Bytes < start+totalBytes {
			entry := storagetest.NewEntry(testEpoch, s.metadata.Entries+1, strings.Repeat("x", 1<<10))
			delivery, _ := s.metadata.Apply(entry)
			s.CacheDelivery(delivery)
			s.writeSynced(engine.StorageOp{Entry: entry}, engine.StorageOp{Deliver: delivery})
			if newest, _ := s.NewestSnapshot(); s.metadata.Bytes >= newest.Bytes+snapshotIntervalBytes {
				testutil.RequireNoError(t, s.trySnapshot("state"))
			}
			testutil.RequireNoError(t, s.Compact(retention))
			if base, end := s.Bounds(); base.Entries > 0 && end.Bytes-base.Bytes < retention.Bytes {
				t.Fatalf("only %d bytes of history are retained", end.Bytes-base.Bytes)
			}
			peakBytes = max(peakBytes, s.disk.UsedBytes())
		}
		return peakBytes
	}
	writeLog(8*retainBytes, retainBytes*64/50, Retention{Bytes: 1 << 60})

	s = openTestStore(t, s.disk, Options{SegmentBytes: retainBytes / 16, Archive: true})
	retention := Retention{Bytes: retainBytes}
	testutil.RequireNoError(t, s.Compact(retention))
	t.Logf("at once: %.2f times the retention", float64(s.disk.UsedBytes())/retainBytes)
	if spares := storagetest.ListFiles(t, s.disk, "spare-"); len(spares) > 0 {
		t.Errorf("the large segments %v are kept for reuse", spares)
	}
	writeLog(retainBytes*5/4, retainBytes/4, retention)
	peakBytes := writeLog(6*retainBytes, retainBytes/4, retention)
	t.Logf("later peak: %.2f times the retention", float64(peakBytes)/retainBytes)
	if peakBytes > retainBytes*3/2 {
		t.Errorf("the directory reaches %d bytes with a retention of %d", peakBytes, retainBytes)
	}
}

func TestInitialSnapshot_Lifecycle(t *testing.T) {
	for name, options := range map[string]Options{"disk": {SegmentBytes: 1 << 10}, "memory": {Volatile: true}} {
		t.Run(name, func(t *testing.T) {
			donor := newVoterStore(t, options)
			testutil.RequireNoError(t, errors.Join(donor.trySnapshot("first"), donor.trySnapshot("donor's")))
			s := newVoterStore(t, options)
			testutil.RequireNoError(t, s.trySnapshot("own"))
			if result := s.writeSynced(donor.newestAsChunk()); result.Installed == nil {
				t.Fatalf("the initial snapshot was rejected: %v", result.Rejected)
			}
			s.deliverEntries(1)
			late, err := s.WriteSnapshot(new(history.Metadata), storagetest.WriteString("late"), nil)
			testutil.RequireNoError(t, err)
			testutil.RequireErrorIs(t, s.CommitSnapshot(late), ErrInitialSnapshot)
			if result := s.writeSynced(donor.newestAsChunk()); result.Rejected == nil {
				t.Error("an initial snapshot was accepted after a delivery")
			}
			restored := s.backupAndRestore()
			restored.assertHistory(0, 1)
			if own, copied := s.readSeedState(), restored.readSeedState(); own != "donor's" || copied != own {
				t.Errorf("the seed is %q, and %q after a restore", own, copied)
			}
			s.deliverAndSnapshot(2)
			testutil.RequireNoError(t, s.Compact(Retention{}))
			if _, found := s.FindSnapshot(0); found {
				t.Error("compaction kept the initial snapshot")
			}
		})
	}
}

func TestInitialSnapshot_ReplacementIsAtomic(t *testing.T) {
	for _, previous := range []string{"", "old"} {
		s := newVoterStore(t, smallOptions)
		if previous != "" {
			testutil.RequireNoError(t, s.trySnapshot(previous))
		}
		storagetest.ForEachPowerCut(t, s.disk, func(disk *vfs.Mem) error {
			store, recovered, err := Open(disk, testIdentity, smallOptions)
			if err != nil {
				return err
			}
			return (&testStore{Store: store, metadata: recovered.Metadata}).trySnapshot("new")
		}, func(after *vfs.Mem, completed bool) {
			if state := openTestStore(t, after, smallOptions).readSeedState(); state != "new" && (completed || state != previous) {
				t.Fatalf("the initial state is %q, after %q; completed: %t", state, previous, completed)
			}
		})
	}
}

func TestInitialSnapshot_LossIsCorruptionWithoutLaterState(t *testing.T) {
	options := Options{SegmentBytes: 1 << 10}
	s := newVoterStore(t, options)
	testutil.RequireNoError(t, s.trySnapshot("initial"))
	s.deliverEntries(5)
	testutil.RequireNoError(t, s.disk.Remove(snapshot.FileName(0)))
	assertRefusedUnchanged(t, s.disk.Clone(), options)
	s.deliverAndSnapshot(1)
	openTestStore(t, s.disk, options).assertHistory(15, 15)
}

func TestQuarantineSnapshots_KeepsEarlierFilesOfSamePosition(t *testing.T) {
	s := newVoterStore(t, smallOptions)
	s.deliverEntries(1)
	for range 3 {
		testutil.RequireNoError(t, errors.Join(s.trySnapshot("diverged"), s.QuarantineSnapshots(1)))
	}
	if names := storagetest.ListFiles(t, s.disk, quarantinePrefix); len(names) != 3 {
		t.Errorf("the quarantined files are %v, expected 3", names)
	}
}
