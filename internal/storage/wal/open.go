package wal

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/tomcast/tomcast/internal/storage/vfs"
)

var (
	segmentNames = regexp.MustCompile("^" + SegmentPattern + "$")
	spareNames   = regexp.MustCompile("^" + sparePrefix + SegmentPattern + "$")
)

// recoveredTail describes the end of the last segment, from Open until Repair.
type recoveredTail struct {
	unsynced []byte // the last valid bytes, which no record shows to be durable
	torn     bool   // an incomplete write follows them
}

// Open verifies every record and passes it to visit, which must copy what it
// keeps. It changes no file. The log can be read at once. Before appending, call
// Repair and then Roll: overwriting a torn write could revalidate the records after it.
func Open(fs vfs.FS, segmentBytes int64, visit func(Record) error) (*Log, error) {
	l := &Log{fs: fs, segmentBytes: segmentBytes, firstSegment: 1}
	names, err := vfs.ListMatching(fs, segmentNames)
	if err != nil {
		return nil, err
	}
	var data []byte
	for i, name := range names {
		segment, _ := strconv.ParseUint(name[len(segmentPrefix):], 10, 64) // twelve digits
		data, err = vfs.ReadFile(fs, name, data)
		if err != nil {
			return nil, err
		}
		header, err := parseSegmentHeader(segment, data)
		switch {
		case err != nil:
			return nil, err
		case i == 0:
			l.firstSegment = segment
		case segment != l.end.Segment+1:
			return nil, l.newMissingSegmentError()
		case header.previousLength != l.end.Offset:
			return nil, l.end.NewCorruptionError("invalid or missing record in a finished segment")
		}
		if err := l.scanSegment(segment, header, data, visit); err != nil {
			return nil, err
		}
	}
	if len(names) > 0 {
		if err := l.checkTail(data); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *Log) newMissingSegmentError() error {
	return Location{Segment: l.end.Segment + 1}.NewCorruptionError("the file is missing")
}

func (l *Log) scanSegment(segment uint64, header segmentHeader, data []byte, visit func(Record) error) error {
	l.end = Location{segment, firstRecordOffset(header.format)}
	l.syncedLength = header.syncedLength
	for {
		record, valid := parseRecord(l.end, header.format, data[l.end.Offset:])
		if !valid || record.Kind == kindContinued {
			break
		}
		if err := visit(record); err != nil {
			return err
		}
		l.end.Offset += uint32(headerBytes + len(record.Data))
		l.syncedLength = max(l.syncedLength, record.syncedLength)
	}
	if l.end.Offset == firstRecordOffset(header.format) {
		return l.end.NewCorruptionError("invalid first record")
	}
	if l.end.Offset < l.syncedLength {
		return l.end.NewCorruptionError("invalid or missing record below the synced length %d", l.syncedLength)
	}
	l.segments = append(l.segments, segmentInfo{format: header.format, readableLength: l.end.Offset})
	return nil
}

// checkTail decides whether the bytes after the last valid record of the last
// segment are unused space, a torn write or corruption.
func (l *Log) checkTail(data []byte) error {
	tag := littleEndian.AppendUint32(nil, recordTag(l.end.Segment))
	for location := l.end; ; location.Offset++ {
		distance := bytes.Index(data[location.Offset:], tag)
		if distance < 0 {
			break
		}
		location.Offset += uint32(distance)
		record, valid := parseRecord(location, Format, data[location.Offset:])
		switch {
		case valid && record.Kind == kindContinued && location == l.end:
			return l.newMissingSegmentError()
		case valid && (record.Kind == kindContinued || record.syncedLength > l.end.Offset):
			return l.end.NewCorruptionError("invalid record that was once synced")
		case valid || location == l.end:
			l.tail.torn = true
		}
	}
	l.tail.unsynced = data[l.syncedLength:l.end.Offset]
	return nil
}

// HasTornWrite reports whether Open found an incomplete write at [Log.End].
func (l *Log) HasTornWrite() bool { return l.tail.torn }

// Repair removes a torn write and the spare files, and makes the records that
// Open found durable. It writes the unsynced records again, because after a
// failed sync Linux marks their pages as clean, and no later sync writes them.
func (l *Log) Repair() error {
	if err := RemoveSpares(l.fs); err != nil {
		return err
	}
	if len(l.segments) == 0 {
		return nil
	}
	file, err := l.fs.Open(formatSegmentName(l.end.Segment))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Truncate(int64(l.end.Offset)); err != nil {
		return err
	}
	if err := writeAndSync(file, l.tail.unsynced, l.syncedLength); err != nil {
		return err
	}
	l.tail = recoveredTail{}
	return l.fs.Sync()
}

// RemoveSpares removes the files that a closed log kept for reuse.
func RemoveSpares(fs vfs.FS) error { return vfs.RemoveMatching(fs, spareNames) }
