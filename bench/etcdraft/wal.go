package main

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	segmentBytes = 64 << 20
	keptSegments = 3
	chunkBytes   = 512 << 10
)

// segmentPolicy is what happens to the segments beyond keptSegments.
type segmentPolicy int

const (
	deleteSegments segmentPolicy = iota // as by the etcd server
	recycleSegments
	keepSegments
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// wal writes what recovery would need, though nothing reads it: checksummed
// chunks of entries, in preallocated segments.
type wal struct {
	dir     string
	policy  segmentPolicy
	segment int
	file    *os.File
	written int
	chunk   []byte
}

func openWAL(dir string, policy segmentPolicy) (*wal, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	w := &wal{dir: dir, policy: policy}
	return w, w.open()
}

func (w *wal) path(segment int) string {
	if w.policy == recycleSegments {
		segment %= keptSegments
	}
	return filepath.Join(w.dir, strconv.Itoa(segment))
}

func (w *wal) open() (err error) {
	w.file, err = os.OpenFile(w.path(w.segment), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if obsolete := w.segment - keptSegments; obsolete >= 0 && w.policy == deleteSegments {
		go os.Remove(w.path(obsolete)) //nolint:errcheck // the directory is removed after the run
	}
	w.written = 0
	return preallocate(w.file, segmentBytes)
}

// save makes one Ready durable, with one sync.
func (w *wal) save(state raftpb.HardState, entries []raftpb.Entry) error {
	w.add(state.MarshalToSizedBuffer, state.Size())
	for i := range entries {
		if len(w.chunk) >= chunkBytes {
			if err := w.write(); err != nil {
				return err
			}
		}
		w.add(entries[i].MarshalToSizedBuffer, entries[i].Size())
	}
	if err := w.write(); err != nil {
		return err
	}
	if err := syncData(w.file); err != nil || w.written < segmentBytes {
		return err
	}
	if err := w.file.Close(); err != nil {
		return err
	}
	w.segment++
	return w.open()
}

func (w *wal) add(marshal func([]byte) (int, error), size int) {
	w.chunk = appendProto(binary.AppendUvarint(w.chunk, uint64(size)), marshal, size)
}

// write ends the chunk with a zero length and its checksum.
func (w *wal) write() error {
	w.chunk = binary.LittleEndian.AppendUint32(append(w.chunk, 0), crc32.Checksum(w.chunk, castagnoli))
	n, err := w.file.Write(w.chunk)
	w.chunk = w.chunk[:0]
	w.written = w.written + n
	return err
}
