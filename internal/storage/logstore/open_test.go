package logstore

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

// newCompactedStore returns a sealed store with the history from entry 10 to 35,
// snapshots at 10, 20 and 30, and one undelivered entry.
func newCompactedStore(t *testing.T, options Options) *testStore {
	s := newVoterStore(t, options)
	s.deliverAndSnapshot(3)
	s.deliverEntries(5)
	s.appendNext()
	testutil.RequireNoError(t, errors.Join(s.compactTo(10), s.Seal()))
	return s
}

func assertRefusedUnchanged(t *testing.T, disk *vfs.Mem, options Options) {
	t.Helper()
	before := storagetest.ReadFiles(t, disk)
	_, _, err := Open(disk, testIdentity, options)
	testutil.RequireErrorIs(t, err, wal.ErrCorrupt)
	if !maps.Equal(storagetest.ReadFiles(t, disk), before) {
		t.Fatal("a refused Open changed the directory")
	}
}

func TestOpen_MissingFiles(t *testing.T) {
	const corrupt = 0
	for name, test := range map[string]struct {
		prefix       string
		from, to     int // the range of matching files to remove
		archive      bool
		expectedBase uint64
	}{
		"base snapshot":               {"snap-", 0, 1, false, 20},
		"base snapshot of an archive": {"snap-", 0, 1, true, corrupt},
		"newest snapshot":             {"snap-", 2, 3, true, 10},
		"all snapshots":               {"snap-", 0, 3, false, corrupt},
		"oldest segments":             {"log-", 0, 2, false, 20},
		"oldest segments of archive":  {"log-", 0, 2, true, corrupt},
		"all segments":                {"log-", 0, math.MaxInt, false, corrupt},
	} {
		t.Run(name, func(t *testing.T) {
			options := Options{SegmentBytes: 1 << 10, Archive: test.archive}
			disk := newCompactedStore(t, options).disk
			names := storagetest.ListFiles(t, disk, test.prefix)
			for _, name := range names[test.from:min(test.to, len(names))] {
				testutil.RequireNoError(t, disk.Remove(name))
			}
			if test.expectedBase == corrupt {
				assertRefusedUnchanged(t, disk, options)
				return
			}
			openTestStore(t, disk, options).assertHistory(test.expectedBase, 35)
		})
	}
}

func TestOpen_MissingOldestSegmentAfterRefillIsCorruption(t *testing.T) {
	donor := newCompactedStore(t, smallOptions)
	s := newVoterStore(t, smallOptions)
	s.metadata = s.writeSynced(donor.newestAsChunk()).Installed
	s.deliverAndSnapshot(1)
	s.deliverEntries(5)
	testutil.RequireNoError(t, errors.Join(s.Seal(), s.Close()))
	for _, name := range storagetest.ListFiles(t, s.disk, "log-")[:3] {
		testutil.RequireNoError(t, s.disk.Remove(name))
		assertRefusedUnchanged(t, s.disk, smallOptions)
	}
	testutil.RequireNoError(t, QuarantineFiles(s.disk, 1))
	refilled := openTestStore(t, s.disk, smallOptions)
	refilled.assertHistory(0, 0)
	if quarantined := storagetest.ListFiles(t, s.disk, quarantinePrefix); !refilled.recovered.Quarantined || len(quarantined) < 3 {
		t.Errorf("the quarantined files are %v", quarantined)
	}
}

func TestOpen_MissingSegmentWithUndeliveredEntryIsCorruption(t *testing.T) {
	s := newVoterStore(t, smallOptions)
	s.appendNext()
	openTestStore(t, s.disk, smallOptions) // starts a second segment
	testutil.RequireNoError(t, s.disk.Remove(storagetest.ListFiles(t, s.disk, "log-")[0]))
	assertRefusedUnchanged(t, s.disk, smallOptions)
}

func TestOpen_RandomCorruptionIsRepairedOrRefused(t *testing.T) {
	var repairedCount, refusedCount int
	for _, archive := range []bool{false, true} {
		options := Options{SegmentBytes: 1 << 10, Archive: archive}
		original := newCompactedStore(t, options).disk.PowerCut(nil)
		for seed := range uint64(400) {
			disk := original.Clone()
			description := storagetest.InjectCorruption(t, disk, rand.New(rand.NewPCG(seed, 0)))
			before := storagetest.ReadFiles(t, disk)
			store, recovered, err := Open(disk, membership.Voter{Process: 1, Store: 99}, options)
			after := storagetest.ReadFiles(t, disk)
			if err != nil {
				refusedCount++
				if !errors.Is(err, wal.ErrCorrupt) || !maps.Equal(after, before) {
					t.Fatalf("%s: error %v, directory unchanged: %t", description, err, maps.Equal(after, before))
				}
				continue
			}
			repairedCount++
			base, end := store.Bounds()
			if recovered.State.Self != testIdentity || end.Entries != 35 || len(recovered.Undelivered) != 1 || archive && base.Entries != 10 {
				t.Fatalf("%s: opened as %v from entry %d to %d, with %d undelivered", description, recovered.State.Self, base.Entries, end.Entries, len(recovered.Undelivered))
			}
			testutil.RequireNoError(t, (&testStore{Store: store}).verifyHistory())
			for name := range before {
				_, isKept := after[name]
				_, isQuarantined := after[quarantinePrefix+name]
				if !isKept && !isQuarantined && !strings.HasPrefix(name, "spare-") {
					t.Fatalf("%s: Open deleted %s", description, name)
				}
			}
		}
	}
	if repairedCount == 0 || refusedCount == 0 {
		t.Errorf("%d directories were repaired and %d refused, expected some of each", repairedCount, refusedCount)
	}
}

func TestOpen_PowerCutDuringCompactionOrInstall(t *testing.T) {
	donor := newVoterStore(t, smallOptions)
	donor.deliverAndSnapshot(5)
	for name, test := range map[string]struct {
		operation       func(*testStore) error
		newBase, newEnd uint64
	}{
		"compaction": {func(s *testStore) error { return s.compactTo(20) }, 20, 35},
		"install": {func(s *testStore) error {
			_, err := s.Write([]engine.StorageOp{donor.newestAsChunk()})
			return err
		}, 50, 50},
	} {
		t.Run(name, func(t *testing.T) {
			storagetest.ForEachPowerCut(t, newCompactedStore(t, smallOptions).disk, func(disk *vfs.Mem) error {
				store, recovered, err := Open(disk, testIdentity, smallOptions)
				if err != nil {
					return err
				}
				return test.operation(&testStore{Store: store, metadata: recovered.Metadata})
			}, func(after *vfs.Mem, completed bool) {
				s := openTestStore(t, after, smallOptions)
				if base, _ := s.Bounds(); completed || base.Entries != 10 {
					s.assertHistory(test.newBase, test.newEnd)
				} else {
					s.assertHistory(10, 35)
				}
			})
		})
	}
}
