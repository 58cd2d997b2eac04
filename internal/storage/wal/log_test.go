package wal_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

const (
	kindStart uint8 = iota
	kindData

	firstSegment = "log-000000000001"
	largeSegment = 1 << 20
)

// testLog is a log that is ready for appends, and what Open found in it.
type testLog struct {
	*wal.Log
	records      []string
	hadTornWrite bool
}

func openLog(fs vfs.FS, segmentBytes int64) (l testLog, err error) {
	l.Log, err = wal.Open(fs, segmentBytes, func(record wal.Record) error {
		if record.Kind == kindData {
			l.records = append(l.records, string(record.Data))
		}
		return nil
	})
	if err != nil {
		return l, err
	}
	l.hadTornWrite = l.HasTornWrite()
	if err := l.Repair(); err != nil {
		return l, err
	}
	return l, l.Roll(kindStart, nil)
}

func (l testLog) appendText(text string) error {
	if l.IsFull() {
		if err := l.Roll(kindStart, nil); err != nil {
			return err
		}
	}
	body := []byte(text[1:])
	_, err := l.Append(kindData, []byte(text[:1]), body, history.Checksum(body))
	return err
}

func cloneWithFile(t *testing.T, fs *vfs.Mem, name string, data []byte) *vfs.Mem {
	clone := fs.Clone()
	testutil.RequireNoError(t, vfs.WriteFile(clone, name, data))
	return clone
}

func assertCorruptFile(t *testing.T, fs vfs.FS, name, cause string) {
	t.Helper()
	_, err := openLog(fs, largeSegment)
	if corruption, ok := errors.AsType[*wal.CorruptionError](err); !ok || corruption.File != name {
		t.Fatalf("%s: error is %v, expected corruption of %s", cause, err, name)
	}
}

func TestOpen_DropsOnlyTheTornWrite(t *testing.T) {
	fs := vfs.NewMem()
	l, err := openLog(fs, largeSegment)
	texts := []string{"synced", strings.Repeat("a", 600), strings.Repeat("b", 600)}
	testutil.RequireNoError(t, errors.Join(err, l.appendText(texts[0]), l.Sync()))
	syncedEnd := int(l.End().Offset)
	testutil.RequireNoError(t, l.appendText(texts[1]))
	lastStart := int(l.End().Offset)
	testutil.RequireNoError(t, errors.Join(l.appendText(texts[2]), l.Flush()))
	complete := storagetest.ReadFile(t, fs, firstSegment)

	assertRecovered := func(cause string, data []byte, expectedCount int, expectTorn bool) {
		after := cloneWithFile(t, fs, firstSegment, data)
		first, firstErr := openLog(after, largeSegment)
		second, secondErr := openLog(after, largeSegment)
		testutil.RequireNoError(t, errors.Join(firstErr, secondErr))
		if !slices.Equal(first.records, texts[:expectedCount]) || !slices.Equal(second.records, first.records) || expectTorn && !first.hadTornWrite {
			t.Fatalf("%s: %d records, then %d, expected %d; torn write %t", cause, len(first.records), len(second.records), expectedCount, first.hadTornWrite)
		}
	}
	for length := syncedEnd; length < int(l.End().Offset); length++ {
		expectedCount, recordStart := 1, syncedEnd
		if length >= lastStart {
			expectedCount, recordStart = 2, lastStart
		}
		hasTag := length >= recordStart+4
		assertRecovered(fmt.Sprint("truncated at ", length), complete[:length], expectedCount, hasTag)
		assertRecovered(fmt.Sprint("zeros from ", length), slices.Concat(complete[:length], make([]byte, 4096)), expectedCount, hasTag)
	}
	clear(complete[syncedEnd:512])
	assertRecovered("the second sector without the first", complete, 1, true)
}

func TestOpen_DetectsAnyCorruptionOfSealedLog(t *testing.T) {
	fs := vfs.NewMem()
	l, err := openLog(fs, 150)
	testutil.RequireNoError(t, err)
	lengths := map[uint64]uint32{}
	for i := range 11 {
		testutil.RequireNoError(t, errors.Join(l.appendText(fmt.Sprintf("record %20d", i)), l.Sync()))
		lengths[l.End().Segment] = l.End().Offset
	}
	testutil.RequireNoError(t, l.Seal())
	fs = fs.PowerCut(nil)

	for i, name := range storagetest.ListFiles(t, fs, "log-") {
		complete := storagetest.ReadFile(t, fs, name)
		for offset := range uint64(lengths[uint64(i+1)]) {
			flipped := fs.Clone()
			flipped.FlipBit(name, 8*offset+offset%8)
			assertCorruptFile(t, flipped, name, fmt.Sprint("a flipped bit at ", offset))
			assertCorruptFile(t, cloneWithFile(t, fs, name, complete[:offset]), name, fmt.Sprint("truncation at ", offset))
		}
		if i > 0 {
			removed := fs.Clone()
			testutil.RequireNoError(t, removed.Remove(name))
			assertCorruptFile(t, removed, name, "removal")
		}
	}
}

func TestOpen_DetectsTruncationOfUnsealedLog(t *testing.T) {
	fs := vfs.NewMem()
	l, err := openLog(fs, largeSegment)
	testutil.RequireNoError(t, err)
	for range 40 {
		testutil.RequireNoError(t, errors.Join(l.appendText(strings.Repeat("a", 10<<10)), l.Sync()))
	}
	truncated := storagetest.ReadFile(t, fs, firstSegment)[:100<<10]
	assertCorruptFile(t, cloneWithFile(t, fs, firstSegment, truncated), firstSegment, "truncation")
}

func TestLog_PowerCutLeavesPrefixWithAllSyncedRecords(t *testing.T) {
	var texts []string
	var syncedCount int
	writeAndDrop := func(fs *vfs.Mem) error {
		texts, syncedCount = nil, 0
		l, err := openLog(fs, 700)
		for i := 0; i < 40 && err == nil; i++ {
			texts = append(texts, fmt.Sprintf("%-*d", 100+i*37%200, i))
			err = l.appendText(texts[i])
			if err != nil || i%3 != 0 {
				continue
			}
			if err := l.Sync(); err != nil {
				return err
			}
			syncedCount = i + 1
			err = l.Drop(l.End().Segment-1, "")
		}
		return err
	}
	storagetest.ForEachPowerCut(t, vfs.NewMem(), writeAndDrop, func(after *vfs.Mem, completed bool) {
		if completed && len(storagetest.ListFiles(t, after, "spare-")) == 0 {
			t.Fatal("no segment was recycled")
		}
		l, err := openLog(after, 700)
		testutil.RequireNoError(t, err)
		first := 0
		if len(l.records) > 0 {
			first = slices.Index(texts, l.records[0])
		}
		if end := first + len(l.records); end < syncedCount || !slices.Equal(l.records, texts[first:end]) {
			t.Fatalf("%d records from number %d, with %d synced", len(l.records), first, syncedCount)
		}
	})
}

func TestRepair_RewritesTailAfterFailedSync(t *testing.T) {
	fs := vfs.NewMem()
	l, err := openLog(fs, largeSegment)
	texts := []string{"synced", strings.Repeat("a", 3000)}
	testutil.RequireNoError(t, errors.Join(err, l.appendText(texts[0]), l.Sync(), l.appendText(texts[1])))
	fs.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			return vfs.ErrWriteback
		}
		return nil
	})
	testutil.RequireErrorIs(t, l.Sync(), vfs.ErrWriteback)
	fs.SetFault(nil)

	restarted, restartErr := openLog(fs, largeSegment)
	rebooted, rebootErr := openLog(fs.PowerCut(nil), largeSegment)
	testutil.RequireNoError(t, errors.Join(restartErr, rebootErr))
	if !slices.Equal(restarted.records, texts) || !slices.Equal(rebooted.records, texts) {
		t.Fatalf("%d records after the restart and %d after the reboot, expected 2", len(restarted.records), len(rebooted.records))
	}
}
