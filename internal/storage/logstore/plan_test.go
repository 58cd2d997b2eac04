package logstore

import (
	"slices"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// newPosition returns the position after entryCount entries of 100 bytes and one message.
func newPosition(entryCount uint64) membership.Position {
	return membership.Position{Entries: entryCount, Index: entryCount, Bytes: 100 * entryCount}
}

func newSnapshotInfos(hasState bool, entryCounts ...uint64) (infos []snapshot.Info) {
	for _, entryCount := range entryCounts {
		infos = append(infos, snapshot.Info{Position: newPosition(entryCount), HasState: hasState, Size: 100})
	}
	return infos
}

func TestPlanCompaction(t *testing.T) {
	withState, withoutState := newSnapshotInfos(true, 10, 20, 30), newSnapshotInfos(false, 10, 20, 30)
	peerAt15 := map[clock.ProcessID]membership.Position{2: newPosition(15)}
	for name, test := range map[string]struct {
		input            compactionInput
		expectedBase     uint64
		expectedObsolete []uint64
	}{
		"no snapshots":                 {compactionInput{}, 0, nil},
		"keeps a fallback snapshot":    {compactionInput{snapshots: withState}, 20, []uint64{10}},
		"keeps retained bytes":         {compactionInput{snapshots: withState, retention: Retention{Bytes: 2500}}, 10, nil},
		"keeps unreleased messages":    {compactionInput{snapshots: withoutState}, 0, nil},
		"drops released messages":      {compactionInput{snapshots: withoutState, retention: Retention{Released: 29}}, 20, []uint64{10}},
		"drops beyond retained bytes":  {compactionInput{snapshots: withoutState, retention: Retention{Bytes: 1000}}, 30, []uint64{10, 20}},
		"waits for a peer":             {compactionInput{snapshots: withState, retention: Retention{Peers: peerAt15}, maxPinnedBytes: 2100}, 10, nil},
		"ignores a peer beyond limit":  {compactionInput{snapshots: withState, retention: Retention{Peers: peerAt15}, maxPinnedBytes: 2099}, 20, []uint64{10}},
		"waits for a backup":           {compactionInput{snapshots: withState, pins: []historyPin{{newPosition(0), newPosition(40)}}}, 0, nil},
		"keeps the initial snapshot":   {compactionInput{snapshots: newSnapshotInfos(true, 0, 10)}, 0, nil},
		"drops the initial snapshot":   {compactionInput{snapshots: newSnapshotInfos(true, 0, 10, 20)}, 10, []uint64{0}},
		"prunes the closest snapshots": {compactionInput{snapshots: newSnapshotInfos(true, 5, 20, 21, 23, 39), retention: Retention{Bytes: 3900}}, 0, []uint64{21}},
		"keeps more small snapshots":   {compactionInput{snapshots: newSnapshotInfos(true, 5, 20, 21, 23, 39), retention: Retention{Bytes: 8000}}, 0, nil},
	} {
		test.input.end = newPosition(40)
		plan := planCompaction(test.input)
		if plan.base.Entries != test.expectedBase || !slices.Equal(plan.obsolete, test.expectedObsolete) {
			t.Errorf("%s: base %d and obsolete %v, expected %d and %v", name, plan.base.Entries, plan.obsolete, test.expectedBase, test.expectedObsolete)
		}
	}
}

func TestChooseBase(t *testing.T) {
	const corrupt = -1
	at20, initial := baseRecord{entryCount: 20}, baseRecord{hadInitialSnapshot: true}
	for name, test := range map[string]struct {
		input    baseInput
		expected int
	}{
		"never compacted":             {baseInput{intact: newSnapshotInfos(true, 10)}, 0},
		"compacted":                   {baseInput{required: at20, logStart: 18, intact: newSnapshotInfos(true, 20, 30)}, 20},
		"interrupted compaction":      {baseInput{required: at20, intact: newSnapshotInfos(true, 10, 20, 30)}, 20},
		"log replaces lost snapshot":  {baseInput{required: at20, archive: true}, 0},
		"later state replaces it":     {baseInput{required: at20, logStart: 18, intact: newSnapshotInfos(true, 30)}, 30},
		"archive would lose messages": {baseInput{required: at20, logStart: 18, intact: newSnapshotInfos(true, 30), archive: true}, corrupt},
		"later snapshot has no state": {baseInput{required: at20, logStart: 18, intact: newSnapshotInfos(false, 30)}, corrupt},
		"segment lost":                {baseInput{required: at20, logStart: 22, intact: newSnapshotInfos(true, 20)}, corrupt},
		"initial snapshot intact":     {baseInput{required: initial, intact: newSnapshotInfos(true, 0, 10)}, 0},
		"initial snapshot lost":       {baseInput{required: initial}, corrupt},
		"initial snapshot superseded": {baseInput{required: initial, intact: newSnapshotInfos(true, 10)}, 10},
	} {
		base, found := chooseBase(test.input)
		if found != (test.expected != corrupt) || found && base.Entries != uint64(test.expected) {
			t.Errorf("%s: base %d, found %t, expected %d", name, base.Entries, found, test.expected)
		}
	}
}

func TestInferFormat1Base(t *testing.T) {
	for _, test := range []struct{ logStart, lastInstall, expected uint64 }{{0, 0, 0}, {8, 0, 10}, {15, 0, 10}, {20, 20, 20}, {40, 40, 40}} {
		if base := inferFormat1Base([]uint64{10, 20, 30}, test.logStart, test.lastInstall); base != test.expected {
			t.Errorf("%+v: base is %d", test, base)
		}
	}
}
