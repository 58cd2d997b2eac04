// Package snapshot reads and writes snapshot files, and keeps the set of them
// that belongs to one store.
//
// A file has this layout, with little-endian integers:
//
//	"tomcastS" | format u32 | head length u32 | head | application state | CRC-32C of all before
//
// The head holds the replicated metadata. Every format ends with the checksum,
// so that corruption is never mistaken for a newer format.
package snapshot

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

const (
	magic         = "tomcastS"
	preambleBytes = 16

	namePrefix = "snap-"
	// NamePattern is a regular expression for the name of a snapshot file.
	NamePattern = namePrefix + `\d{20}`

	// A large snapshot is synced in parts. One sync at the end would delay the
	// log's syncs for its whole duration.
	syncIntervalBytes = 4 << 20
	bufferBytes       = 64 << 10
)

var (
	littleEndian = binary.LittleEndian
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

// Info describes a snapshot file.
type Info struct {
	membership.Position
	View membership.View
	// HasState is false for a snapshot of only the metadata, which allows
	// compaction for an application that takes no snapshots.
	HasState bool
	Size     int64
	// Format is the stored format of the file, such as [wal.Format1].
	Format uint32

	stateOffset int64
	checksum    uint32
}

// FileName returns the name of the snapshot file after entryCount entries.
func FileName(entryCount uint64) string { return fmt.Sprintf("%s%020d", namePrefix, entryCount) }

// FileName returns the name of the file.
func (i Info) FileName() string { return FileName(i.Entries) }

// IsSameFile reports whether both describe the same contents. Positions alone
// do not show that, because an initial snapshot can be replaced.
func (i Info) IsSameFile(other Info) bool {
	return i.Position == other.Position && i.Size == other.Size && i.checksum == other.checksum
}

type fileHead struct {
	hasState bool
	metadata *history.Metadata
}

func (h *fileHead) Code(c *codec.Coder) {
	c.Bool(&h.hasState)
	h.metadata.Code(c)
	c.Extension(func() {})
}

func (h *fileHead) newInfo(format uint32, headBytes int, size int64, checksum uint32) Info {
	return Info{
		Position: h.metadata.Position, View: h.metadata.View, HasState: h.hasState, Size: size, Format: format,
		stateOffset: preambleBytes + int64(headBytes), checksum: checksum,
	}
}

// syncingWriter appends to a file, computes its checksum, and syncs at intervals.
type syncingWriter struct {
	file     vfs.File
	cancel   <-chan struct{}
	size     int64
	checksum uint32
}

func (w *syncingWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, syncIntervalBytes) {
		select {
		case <-w.cancel:
			return written, fs.ErrClosed
		default:
		}
		offset := w.size
		if _, err := w.file.WriteAt(chunk, offset); err != nil {
			return written, err
		}
		written += len(chunk)
		w.size += int64(len(chunk))
		w.checksum = crc32.Update(w.checksum, castagnoli, chunk)
		if offset/syncIntervalBytes != w.size/syncIntervalBytes {
			if err := w.file.Sync(); err != nil {
				return written, err
			}
		}
	}
	return written, nil
}

func writeFile(file vfs.File, metadata *history.Metadata, writeState func(io.Writer) error, cancel <-chan struct{}) (Info, error) {
	head := &fileHead{hasState: writeState != nil, metadata: metadata}
	encodedHead := codec.Encode(head)
	preamble := littleEndian.AppendUint32([]byte(magic), wal.Format)
	preamble = littleEndian.AppendUint32(preamble, uint32(len(encodedHead)))

	output := &syncingWriter{file: file, cancel: cancel}
	buffered := bufio.NewWriterSize(output, bufferBytes) // Flush returns its first error
	_, _ = buffered.Write(preamble)
	_, _ = buffered.Write(encodedHead)
	var stateErr error
	if writeState != nil {
		stateErr = writeState(buffered)
	}
	if err := errors.Join(stateErr, buffered.Flush()); err != nil {
		return Info{}, err
	}
	checksum := output.checksum
	if _, err := output.Write(littleEndian.AppendUint32(nil, checksum)); err != nil {
		return Info{}, err
	}
	return head.newInfo(wal.Format, len(encodedHead), output.size, checksum), file.Sync()
}

// verifyFile reads a whole file, verifies its checksum and decodes its head.
// name is for errors.
func verifyFile(file vfs.File, name string) (Info, *history.Metadata, error) {
	size, err := file.Size()
	if err != nil {
		return Info{}, nil, err
	}
	if size < preambleBytes+crc32.Size {
		return Info{}, nil, wal.NewCorruptionError(name, size, "the file is truncated")
	}
	var preamble [preambleBytes]byte
	var trailer [crc32.Size]byte
	hash := crc32.New(castagnoli)
	_, hashErr := io.CopyBuffer(hash, io.NewSectionReader(file, 0, size-crc32.Size), make([]byte, min(size, bufferBytes)))
	_, preambleErr := file.ReadAt(preamble[:], 0)
	_, trailerErr := file.ReadAt(trailer[:], size-crc32.Size)
	if err := errors.Join(hashErr, preambleErr, trailerErr); err != nil {
		return Info{}, nil, err
	}
	if hash.Sum32() != littleEndian.Uint32(trailer[:]) || string(preamble[:len(magic)]) != magic {
		return Info{}, nil, newChecksumError(name)
	}
	format := littleEndian.Uint32(preamble[8:])
	if err := wal.CheckFormat(name, format); err != nil {
		return Info{}, nil, err
	}
	encodedHead := make([]byte, min(int64(littleEndian.Uint32(preamble[12:])), size-preambleBytes-crc32.Size))
	if _, err := file.ReadAt(encodedHead, preambleBytes); err != nil {
		return Info{}, nil, err
	}
	head, err := decodeHead(encodedHead, format, name)
	if err != nil {
		return Info{}, nil, err
	}
	return head.newInfo(format, len(encodedHead), size, hash.Sum32()), head.metadata, nil
}

func decodeHead(encodedHead []byte, format uint32, name string) (*fileHead, error) {
	head := &fileHead{metadata: new(history.Metadata)}
	coder := codec.Coder{Format1: format == wal.Format1}
	if err := coder.Decode(encodedHead, head); err != nil {
		return nil, wal.NewCorruptionError(name, preambleBytes, "%v", err)
	}
	return head, nil
}

func newChecksumError(name string) error { return wal.NewCorruptionError(name, 0, "bad checksum") }
