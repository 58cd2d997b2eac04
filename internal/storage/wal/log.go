// Package wal is an append-only log of checksummed records in segment files.
//
// After a crash it holds a prefix of the appended records, which includes all
// that were synced. docs/storage.md describes the files.
package wal

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/tomcast/tomcast/internal/storage/vfs"
)

const (
	// maxSpares bounds the dropped segments that are kept for reuse. A sync of
	// allocated blocks takes about half as long as a sync of new ones.
	maxSpares = 4
	// A body larger than directWriteBytes is written without a copy to the buffer.
	directWriteBytes = 16 << 10
	maxBufferBytes   = 1 << 20
	// When a write smaller than smallWriteBytes extends the file, up to
	// maxPreallocationBytes of zeros follow it, so that later syncs need not.
	smallWriteBytes       = 64 << 10
	maxPreallocationBytes = 2 << 20
	// The watermark costs a sync one more page, so it is updated only after
	// this many bytes, and by Seal.
	watermarkIntervalBytes = 256 << 10
)

// Log is an open log. Calls to its writing methods (Append, Flush, Sync, Seal,
// Roll, Close) must not overlap, and none may follow an error from one of them.
// Readers and Drop may run concurrently with them.
type Log struct {
	fs           vfs.FS
	segmentBytes int64
	tail         recoveredTail

	file         vfs.File // the last segment; nil until the first Roll
	fileSize     int64
	end          Location // of the appended records
	buffer       []byte   // appended but not written; it ends at end
	syncedLength uint32
	watermark    uint32

	mu           sync.Mutex
	firstSegment uint64
	segments     []segmentInfo // from firstSegment on
	spares       []string
}

type segmentInfo struct {
	format         uint32
	readableLength uint32
}

// IsFull reports whether the last segment has reached its size limit.
func (l *Log) IsFull() bool { return int64(l.end.Offset) >= l.segmentBytes }

// End returns the location of the next record. Its Segment is 0 if the log has no files.
func (l *Log) End() Location { return l.end }

// FirstSegment returns the number of the oldest segment.
func (l *Log) FirstSegment() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.firstSegment
}

// Append adds a record, and keeps neither slice. bodyChecksum is the CRC-32C of body.
func (l *Log) Append(kind uint8, head, body []byte, bodyChecksum uint32) (Location, error) {
	location := l.end
	l.buffer = appendRecordHead(l.buffer, location, l.syncedLength, kind, head, len(body), bodyChecksum)
	l.end.Offset += uint32(headerBytes + len(head))
	if len(body) > directWriteBytes {
		if err := l.writeBuffer(); err != nil {
			return location, err
		}
		l.end.Offset += uint32(len(body))
		return location, l.writeBeforeEnd(body)
	}
	l.buffer = append(l.buffer, body...)
	l.end.Offset += uint32(len(body))
	if len(l.buffer) >= maxBufferBytes {
		return location, l.writeBuffer()
	}
	return location, nil
}

func (l *Log) writeBeforeEnd(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := l.file.WriteAt(data, int64(l.end.Offset)-int64(len(data)))
	return err
}

func (l *Log) writeBuffer() error {
	data := l.buffer
	l.buffer = data[:0]
	return l.writeBeforeEnd(data)
}

// Flush makes the appended records readable. They then survive a crash of the
// process, but not a power cut.
func (l *Log) Flush() error {
	if err := l.writeBuffer(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments[len(l.segments)-1].readableLength = l.end.Offset
	return nil
}

// Sync makes the appended records durable.
func (l *Log) Sync() error {
	if l.syncedLength == l.end.Offset {
		return nil
	}
	if err := l.Flush(); err != nil {
		return err
	}
	if err := l.preallocate(); err != nil {
		return err
	}
	if l.syncedLength-l.watermark >= watermarkIntervalBytes {
		if err := l.writeWatermark(); err != nil {
			return err
		}
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.syncedLength = l.end.Offset
	return nil
}

func (l *Log) preallocate() error {
	end := int64(l.end.Offset)
	if end <= l.fileSize {
		return nil
	}
	l.fileSize = end
	if l.end.Offset-l.syncedLength >= smallWriteBytes {
		return nil
	}
	// Growth in proportion to end keeps the file of a rarely used log small.
	zeros := make([]byte, min(maxPreallocationBytes, 4*end, max(0, l.segmentBytes-end)))
	l.fileSize += int64(len(zeros))
	_, err := l.file.WriteAt(zeros, end)
	return err
}

func (l *Log) writeWatermark() error {
	l.watermark = l.syncedLength
	_, err := l.file.WriteAt(encodeWatermark(l.watermark), preambleBytes)
	return err
}

// Seal syncs the log and records its length, so that corruption or truncation
// of the last records is not mistaken for a torn write. Appends may follow.
func (l *Log) Seal() error {
	if err := l.Sync(); err != nil {
		return err
	}
	if err := l.writeWatermark(); err != nil {
		return err
	}
	return l.file.Sync()
}

// Roll starts a segment of the current format with the given record. The file
// is renamed only after that record is durable, so every segment has one.
func (l *Log) Roll(kind uint8, head []byte) error {
	if l.file != nil {
		if err := errors.Join(l.Sync(), l.Close()); err != nil {
			return err
		}
	}
	previousEnd := l.end
	first := Location{Segment: previousEnd.Segment + 1, Offset: firstRecordOffset(Format)}
	spareName, err := l.openSpare(first.Segment)
	if err != nil {
		return err
	}
	data := appendRecordHead(encodeSegmentHeader(previousEnd.Offset), first, 0, kind, head, 0, 0)
	if err := writeAndSync(l.file, data, 0); err != nil {
		return err
	}
	if err := l.fs.Rename(spareName, formatSegmentName(first.Segment)); err != nil {
		return err
	}
	l.end = Location{Segment: first.Segment, Offset: uint32(len(data))}
	l.syncedLength = l.end.Offset
	l.watermark = 0
	l.mu.Lock()
	l.segments = append(l.segments, segmentInfo{format: Format, readableLength: l.end.Offset})
	l.mu.Unlock()
	if err := l.fs.Sync(); err != nil {
		return err
	}
	return l.markContinued(previousEnd)
}

func writeAndSync(file vfs.File, data []byte, offset uint32) error {
	if _, err := file.WriteAt(data, int64(offset)); err != nil {
		return err
	}
	return file.Sync()
}

func (l *Log) markContinued(end Location) error {
	file, err := l.fs.Open(formatSegmentName(end.Segment))
	if errors.Is(err, fs.ErrNotExist) && end.Segment < l.FirstSegment() {
		return nil // the log is new, or a concurrent Drop has removed the segment
	}
	if err != nil {
		return ClassifyReadError(formatSegmentName(end.Segment), 0, err)
	}
	defer file.Close()
	return writeAndSync(file, appendRecordHead(nil, end, 0, kindContinued, nil, 0, 0), end.Offset)
}

// openSpare sets l.file to a recycled or new file, and returns its name.
func (l *Log) openSpare(segment uint64) (string, error) {
	open := l.fs.Create
	name := sparePrefix + formatSegmentName(segment)
	l.mu.Lock()
	if len(l.spares) > 0 {
		open = l.fs.Open
		name, l.spares = l.spares[0], l.spares[1:]
	}
	l.mu.Unlock()
	file, err := open(name)
	if err != nil {
		return "", err
	}
	l.file = file
	l.fileSize, err = file.Size()
	return name, err
}

// Drop removes the segments before firstKept, but never the last. If keepPrefix
// is not empty, it renames them with that prefix instead. Calls must not overlap.
func (l *Log) Drop(firstKept uint64, keepPrefix string) error {
	for {
		name, recyclable := l.detachSegment(firstKept)
		if name == "" {
			return nil
		}
		recycle := recyclable && keepPrefix == ""
		var err error
		switch {
		case recycle:
			err = l.fs.Rename(name, sparePrefix+name)
		case keepPrefix != "":
			err = l.fs.Rename(name, keepPrefix+name)
		default:
			err = l.fs.Remove(name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue // it is no longer needed
		}
		if err != nil {
			return err
		}
		// Without a sync after each file, a crash could leave a gap in the sequence.
		if err := l.fs.Sync(); err != nil {
			return err
		}
		if recycle {
			l.mu.Lock()
			l.spares = append(l.spares, sparePrefix+name)
			l.mu.Unlock()
		}
	}
}

// detachSegment makes the oldest segment unreadable and returns its name, or ""
// if it must be kept. A file never shrinks while in use, so one written under a
// larger segmentBytes is not recyclable.
func (l *Log) detachSegment(firstKept uint64) (name string, recyclable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.firstSegment >= firstKept || len(l.segments) == 1 {
		return "", false
	}
	name = formatSegmentName(l.firstSegment)
	length := int64(l.segments[0].readableLength)
	l.firstSegment++
	l.segments = l.segments[1:]
	return name, len(l.spares) < maxSpares && l.segmentBytes <= length && length <= 2*l.segmentBytes
}

// Close closes the last segment without a sync.
func (l *Log) Close() error {
	file := l.file
	if file == nil {
		return nil
	}
	l.file = nil
	return file.Close()
}
