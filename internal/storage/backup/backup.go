// Package backup encodes and decodes the backup stream.
//
// The stream has this layout, with little-endian integers:
//
//	"tomcastB" | format u32 | manifest block | snapshot chunk blocks | entry blocks
//	block: length u32 | CRC-32C u32 | bytes
//
// The manifest gives the size of the snapshot and the position after the last
// entry, so truncation is always detected. The embedded snapshot file states its
// own format, which may be older than the stream's.
package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

const (
	// MaxApplicationBytes bounds a stored application name.
	MaxApplicationBytes = 256

	magic            = "tomcastB"
	description      = "the backup"
	blockHeaderBytes = 8
	maxBlockBytes    = 32 << 20
	bufferBytes      = 64 << 10
)

// ErrNotBackup means that a stream does not start like a backup.
var ErrNotBackup = errors.New("this is not a tomcast backup (if it is compressed, unpack it first)")

var (
	littleEndian = binary.LittleEndian
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

// Manifest describes a backup.
type Manifest struct {
	Process       clock.ProcessID
	Group         membership.GroupID
	End           membership.Position
	SnapshotBytes uint64 // 0 if there is no snapshot
	Application   string
}

// Code implements [codec.Value].
func (m *Manifest) Code(c *codec.Coder) {
	codec.Uint(c, &m.Process)
	codec.Uint(c, &m.Group)
	m.End.Code(c)
	codec.Uint(c, &m.SnapshotBytes)
	c.String(&m.Application, MaxApplicationBytes)
	c.Extension(func() {})
}

// Writer writes a backup: the snapshot's chunks, then the entries, then Flush.
// After an error, every later call returns it.
type Writer struct {
	output *bufio.Writer
	coder  codec.Coder
	head   []byte
}

// NewWriter starts a backup of the current format.
func NewWriter(output io.Writer, manifest Manifest) *Writer {
	w := &Writer{output: bufio.NewWriterSize(output, bufferBytes)}
	_, _ = w.output.Write(littleEndian.AppendUint32([]byte(magic), wal.Format))
	_ = w.writeBlock(codec.Encode(&manifest), nil)
	return w
}

// WriteSnapshotChunk writes the next 1 byte to 32 MiB of the snapshot file.
func (w *Writer) WriteSnapshotChunk(chunk []byte) error { return w.writeBlock(chunk, nil) }

// WriteEntry writes the next entry.
func (w *Writer) WriteEntry(entry *history.Entry) error {
	w.head = w.coder.Append(w.head[:0], entry)
	return w.writeBlock(w.head, entry.Body)
}

// Flush writes the buffered data.
func (w *Writer) Flush() error { return w.output.Flush() }

func (w *Writer) writeBlock(head, body []byte) error {
	header := littleEndian.AppendUint32(w.output.AvailableBuffer(), uint32(len(head)+len(body)))
	header = littleEndian.AppendUint32(header, crc32.Update(history.Checksum(head), castagnoli, body))
	_, _ = w.output.Write(header)
	_, _ = w.output.Write(head)
	_, err := w.output.Write(body)
	return err
}

// Reader reads a backup in the order in which it was written. Invalid input
// gives an error that matches [wal.ErrCorrupt]. The caller owns all results.
type Reader struct {
	Manifest Manifest

	input  io.Reader
	offset int64
	coder  codec.Coder
}

// NewReader reads the format and the manifest.
func NewReader(input io.Reader) (*Reader, error) {
	r := &Reader{input: bufio.NewReaderSize(input, bufferBytes)}
	preamble, err := r.readBytes(len(magic) + 4)
	if err != nil {
		return nil, err
	}
	if string(preamble[:len(magic)]) != magic {
		return nil, ErrNotBackup
	}
	format := littleEndian.Uint32(preamble[len(magic):])
	if err := wal.CheckFormat(description, format); err != nil {
		return nil, err
	}
	r.coder.Format1 = format == wal.Format1
	if err := r.decodeBlock(&r.Manifest); err != nil {
		return nil, err
	}
	return r, nil
}

// ReadSnapshotChunk returns the next part of the snapshot file.
func (r *Reader) ReadSnapshotChunk() ([]byte, error) { return r.readBlock() }

// ReadEntry returns the next entry, which has passed [history.Entry.Check].
func (r *Reader) ReadEntry() (*history.Entry, error) {
	entry := new(history.Entry)
	if err := r.decodeBlock(entry); err != nil {
		return nil, err
	}
	if err := entry.Validate(); err != nil {
		return nil, r.newCorruptionError("%v", err)
	}
	return entry, nil
}

// CheckEnd verifies the position that the snapshot and the entries have led to.
func (r *Reader) CheckEnd(end membership.Position) error {
	if end != r.Manifest.End {
		return r.newCorruptionError("its entries do not lead to index %d", r.Manifest.End.Index)
	}
	return nil
}

func (r *Reader) newCorruptionError(format string, args ...any) error {
	return wal.NewCorruptionError(description, r.offset, format, args...)
}

func (r *Reader) readBytes(length int) ([]byte, error) {
	data := make([]byte, length)
	if _, err := io.ReadFull(r.input, data); err != nil {
		return nil, wal.ClassifyReadError(description, r.offset, err)
	}
	r.offset += int64(length)
	return data, nil
}

func (r *Reader) readBlock() ([]byte, error) {
	header, err := r.readBytes(blockHeaderBytes)
	if err != nil {
		return nil, err
	}
	length := littleEndian.Uint32(header)
	if length == 0 || length > maxBlockBytes {
		return nil, r.newCorruptionError("block length %d is not between 1 and %d", length, maxBlockBytes)
	}
	data, err := r.readBytes(int(length))
	if err != nil {
		return nil, err
	}
	if history.Checksum(data) != littleEndian.Uint32(header[4:]) {
		return nil, r.newCorruptionError("bad checksum")
	}
	return data, nil
}

func (r *Reader) decodeBlock(value codec.Value) error {
	data, err := r.readBlock()
	if err != nil {
		return err
	}
	if err := r.coder.Decode(data, value); err != nil {
		return r.newCorruptionError("%v", err)
	}
	return nil
}
