package vfs

import (
	"slices"

	"github.com/tomcast/tomcast/internal/xslices"
)

// sectorBytes is the unit in which a power cut tears writes.
const sectorBytes = 512

// memFile models a file's page cache, and how the disk differs from it.
type memFile struct {
	data       []byte // the page cache
	syncedSize int
	undoLog    []undoRecord // unsynced changes, oldest first
	// staleSectors maps the offset of each sector whose writeback failed to
	// its contents on disk.
	staleSectors map[int][]byte
}

// undoRecord is a changed range within one sector. It held previous, followed by zeros.
type undoRecord struct {
	start, end int
	previous   []byte
}

func (f *memFile) write(p []byte, offset int) {
	if len(p) == 0 {
		return
	}
	end := offset + len(p)
	f.markDirty(offset, end)
	f.resize(max(end, len(f.data)))
	copy(f.data[offset:], p)
}

func (f *memFile) resize(size int) {
	f.data = xslices.AppendDoubling(f.data, make([]byte, max(0, size-len(f.data)))...)[:size]
}

// markDirty records how to undo a change to data[start:end].
func (f *memFile) markDirty(start, end int) {
	for start < end {
		sector := start / sectorBytes * sectorBytes
		if onDisk, stale := f.staleSectors[sector]; stale {
			f.undoLog = append(f.undoLog, undoRecord{sector, sector + len(onDisk), onDisk})
			delete(f.staleSectors, sector)
		}
		next := min(end, sector+sectorBytes)
		f.undoLog = append(f.undoLog, undoRecord{start, next, cloneRange(f.data, start, next)})
		start = next
	}
}

func cloneRange(data []byte, start, end int) []byte {
	return slices.Clone(data[min(start, len(data)):min(end, len(data))])
}

// failWriteback marks the dirty sectors as clean without writing them.
func (f *memFile) failWriteback() {
	onDisk := f.undoChanges(func() bool { return false })
	if f.staleSectors == nil {
		f.staleSectors = map[int][]byte{}
	}
	for _, change := range f.undoLog {
		sector := change.start / sectorBytes * sectorBytes
		f.staleSectors[sector] = cloneRange(onDisk, sector, sector+sectorBytes)
	}
	f.undoLog = nil
}

// undoChanges returns a copy of data with only the unsynced changes that survive.
func (f *memFile) undoChanges(survives func() bool) []byte {
	data := slices.Clone(f.data)
	for _, change := range slices.Backward(f.undoLog) {
		if survives() {
			continue
		}
		data = append(data, make([]byte, max(0, change.end-len(data)))...)
		clear(data[change.start:change.end])
		copy(data[change.start:], change.previous)
	}
	return data
}

func (f *memFile) readAfterPowerCut(survives func() bool) []byte {
	data := f.undoChanges(survives)
	for sector, onDisk := range f.staleSectors {
		copy(data[min(sector, len(data)):], onDisk)
	}
	if !survives() {
		data = data[:min(len(data), f.syncedSize)]
	}
	return data
}
