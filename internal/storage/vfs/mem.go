package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

var (
	// ErrNoSpace is the result of a write beyond the limit of [Mem.SetCapacity].
	ErrNoSpace = errors.New("no space left on device")
	// ErrWriteback, when a fault hook returns it for [OpSync], fails the sync as
	// Linux does: the file's dirty sectors become clean without being written.
	// Reads still return them, and a power cut loses them even after a later
	// successful sync, unless they have been written again.
	ErrWriteback = errors.New("input/output error during writeback")
)

// Op identifies a call that changes a [Mem], for its fault hook.
type Op string

// The operations that a fault hook sees. Truncate is an OpWrite.
const (
	OpCreate  Op = "create"
	OpWrite   Op = "write"
	OpSync    Op = "sync"
	OpRename  Op = "rename"
	OpRemove  Op = "remove"
	OpSyncDir Op = "syncdir"
)

// Mem is an [FS] in memory. It holds the snapshots of an in-memory node. For
// tests it injects failed calls, failed syncs, a full disk, bit rot and power cuts.
type Mem struct {
	mu          sync.Mutex
	files       map[string]*memFile
	syncedFiles map[string]*memFile // the directory at its last sync
	capacity    int64
	fault       func(op Op, name string) error
}

// NewMem returns an empty directory.
func NewMem() *Mem { return &Mem{files: map[string]*memFile{}} }

// SetFault installs a hook that runs before each change, and may block or fail it.
func (m *Mem) SetFault(fault func(op Op, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

// SetCapacity limits the total size of the files, or removes the limit if bytes
// is 0. A write that exceeds it stores the part that fits and returns [ErrNoSpace].
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// UsedBytes returns the total size of the files.
func (m *Mem) UsedBytes() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usedBytesLocked()
}

func (m *Mem) usedBytesLocked() (total int64) {
	for _, file := range m.files {
		total += int64(len(file.data))
	}
	return total
}

// FlipBit simulates bit rot: it inverts one bit of a file in place, bypassing
// the fault hook. bitIndex wraps around at the end of the file. It reports
// false if the file is missing or empty.
func (m *Mem) FlipBit(name string, bitIndex uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := m.files[name]
	if file == nil || len(file.data) == 0 {
		return false
	}
	file.data[bitIndex/8%uint64(len(file.data))] ^= 1 << (bitIndex % 8)
	return true
}

// Clone returns a durable copy of the files as a reader sees them now, like a
// filesystem snapshot. The copy has no fault hook and no capacity limit.
func (m *Mem) Clone() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return newSyncedMem(m.files, func(file *memFile) []byte { return slices.Clone(file.data) })
}

// PowerCut returns the directory as it would be after a power cut now. If
// random is nil, only synced data survives; otherwise each unsynced sector may
// too. m is unchanged.
func (m *Mem) PowerCut(random *rand.Rand) *Mem {
	survives := func() bool { return random != nil && random.IntN(2) == 0 }
	m.mu.Lock()
	defer m.mu.Unlock()
	files := m.syncedFiles
	if survives() {
		files = m.files
	}
	return newSyncedMem(files, func(file *memFile) []byte { return file.readAfterPowerCut(survives) })
}

func newSyncedMem(files map[string]*memFile, readContents func(*memFile) []byte) *Mem {
	m := NewMem()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data := readContents(files[name])
		m.files[name] = &memFile{data: data, syncedSize: len(data)}
	}
	m.syncedFiles = maps.Clone(m.files)
	return m
}

// applyChange runs change under the lock, unless the fault hook fails it.
func (m *Mem) applyChange(op Op, name string, change func() error) error {
	m.mu.Lock()
	fault := m.fault
	m.mu.Unlock()
	var err error
	if fault != nil {
		err = fault(op, name)
	}
	if err == nil {
		m.mu.Lock()
		err = change()
		m.mu.Unlock()
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: name, Err: err}
	}
	return nil
}

// Create implements [FS].
func (m *Mem) Create(name string) (File, error) {
	file := new(memFile)
	err := m.applyChange(OpCreate, name, func() error {
		m.files[name] = file
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &memHandle{m, file, name}, nil
}

// Open implements [FS].
func (m *Mem) Open(name string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if file := m.files[name]; file != nil {
		return &memHandle{m, file, name}, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

// Rename implements [FS].
func (m *Mem) Rename(from, to string) error {
	return m.applyChange(OpRename, from, func() error {
		file := m.files[from]
		if file == nil {
			return fs.ErrNotExist
		}
		delete(m.files, from)
		m.files[to] = file
		return nil
	})
}

// Remove implements [FS].
func (m *Mem) Remove(name string) error {
	return m.applyChange(OpRemove, name, func() error {
		if m.files[name] == nil {
			return fs.ErrNotExist
		}
		delete(m.files, name)
		return nil
	})
}

// List implements [FS].
func (m *Mem) List() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.files)), nil
}

// Sync implements [FS].
func (m *Mem) Sync() error {
	return m.applyChange(OpSyncDir, ".", func() error {
		m.syncedFiles = maps.Clone(m.files)
		return nil
	})
}

// Close does nothing. The directory stays usable.
func (m *Mem) Close() error { return nil }

type memHandle struct {
	fs   *Mem
	file *memFile
	name string
}

func (h *memHandle) ReadAt(p []byte, offset int64) (int, error) {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	n := copy(p, h.file.data[min(int(offset), len(h.file.data)):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (h *memHandle) WriteAt(p []byte, offset int64) (n int, err error) {
	err = h.fs.applyChange(OpWrite, h.name, func() error {
		n = len(p)
		if h.fs.capacity > 0 {
			maxSize := int64(len(h.file.data)) + max(0, h.fs.capacity-h.fs.usedBytesLocked())
			n = int(min(int64(n), max(0, maxSize-offset)))
		}
		h.file.write(p[:n], int(offset))
		if n < len(p) {
			return ErrNoSpace
		}
		return nil
	})
	return n, err
}

func (h *memHandle) Truncate(size int64) error {
	return h.fs.applyChange(OpWrite, h.name, func() error {
		h.file.markDirty(int(size), len(h.file.data))
		h.file.resize(int(size))
		return nil
	})
}

func (h *memHandle) Size() (int64, error) {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	return int64(len(h.file.data)), nil
}

func (h *memHandle) Sync() error {
	err := h.fs.applyChange(OpSync, h.name, func() error {
		h.file.undoLog = nil
		h.file.syncedSize = len(h.file.data)
		return nil
	})
	if errors.Is(err, ErrWriteback) {
		h.fs.mu.Lock()
		defer h.fs.mu.Unlock()
		h.file.failWriteback()
	}
	return err
}

func (h *memHandle) Close() error { return nil }
