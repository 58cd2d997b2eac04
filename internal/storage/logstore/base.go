package logstore

import (
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// baseInput is what recovery has found out about the start of the history.
type baseInput struct {
	// required is where the history must start, according to the log.
	required baseRecord
	// logStart is the entry count from which the log has every entry.
	logStart uint64
	intact   []snapshot.Info // oldest first, none ahead of the log
	archive  bool
}

// chooseBase returns the position from which the history can be read. That is
// the required one unless a file is missing or corrupt. It reports false if the
// loss includes data that no snapshot replaces. It is a pure function.
func chooseBase(input baseInput) (membership.Position, bool) {
	var candidates []snapshot.Info
	if input.logStart == 0 && !input.required.hadInitialSnapshot {
		candidates = append(candidates, snapshot.Info{}) // the log alone is the whole history
	}
	for _, info := range input.intact {
		if info.Entries >= input.logStart {
			candidates = append(candidates, info)
		}
	}
	for _, candidate := range slices.Backward(candidates) {
		if candidate.Entries <= input.required.entryCount {
			return candidate.Position, true
		}
	}
	for _, candidate := range candidates {
		if candidate.HasState && !input.archive {
			return candidate.Position, true
		}
	}
	return membership.Position{}, false
}

// inferFormat1Base returns the base of a log without base records. Format 1
// removed old snapshots before their segments, so the oldest snapshot file
// since the last install is the base. files are sorted entry counts.
func inferFormat1Base(files []uint64, logStart, lastInstall uint64) uint64 {
	i, _ := slices.BinarySearch(files, lastInstall)
	if logStart == 0 || i == len(files) {
		return lastInstall
	}
	return files[i]
}
