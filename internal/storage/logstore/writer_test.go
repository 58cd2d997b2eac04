package logstore

import (
	"errors"
	"slices"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
)

func newTestWriter(t *testing.T, disk *vfs.Mem) *logWriter {
	log, err := wal.Open(disk, 1<<20, nil)
	testutil.RequireNoError(t, err)
	writer, err := startLogWriter(log, new(historyIndex), logState{pending: pendingEntries{}})
	testutil.RequireNoError(t, err)
	return writer
}

func TestLogWriter_GroupsDeliveriesAndCommitsBeforeState(t *testing.T) {
	disk := vfs.NewMem()
	writer := newTestWriter(t, disk)
	var metadata history.Metadata
	for number := range uint64(2) {
		entry := storagetest.NewEntry(testEpoch, number+1, "")
		delivery, _ := metadata.Apply(entry)
		testutil.RequireNoError(t, errors.Join(writer.appendOp(&engine.StorageOp{Entry: entry}), writer.appendOp(&engine.StorageOp{Deliver: delivery})))
	}
	testutil.RequireNoError(t, errors.Join(writer.appendOp(&engine.StorageOp{State: new(membership.State)}), writer.seal()))

	var kinds []uint8
	replay := newLogReplay(new(history.Metadata))
	_, err := wal.Open(disk, 0, func(record wal.Record) error {
		kinds = append(kinds, record.Kind)
		return replay.applyRecord(record)
	})
	testutil.RequireNoError(t, err)
	if expected := []uint8{kindStart, kindEntry, kindEntry, kindCommit, kindState}; !slices.Equal(kinds, expected) {
		t.Errorf("the record kinds are %v, expected %v", kinds, expected)
	}
	if replay.metadata.Position != metadata.Position {
		t.Errorf("replay ends at %+v, expected %+v", replay.metadata.Position, metadata.Position)
	}
}

func TestLogWriter_FirstErrorIsPermanent(t *testing.T) {
	disk := vfs.NewMem()
	writer := newTestWriter(t, disk)
	storagetest.FailAfter(disk, 0)
	testutil.RequireErrorIs(t, writer.writeBase(0), storagetest.ErrPowerCut)
	disk.SetFault(nil)
	_, err := writer.flush(true)
	testutil.RequireErrorIs(t, err, storagetest.ErrPowerCut)
}
