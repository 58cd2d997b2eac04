package wal

import "io"

// firstReadBytes doubles with each read, so that a reader of one record does not pay for a full read-ahead.
const firstReadBytes = 64 << 10

// Reader reads records in order. It holds no file open between calls.
type Reader struct {
	log            *Log
	location       Location
	format         uint32 // of the segment that buffer came from
	readAheadBytes int64
	lastReadBytes  int64
	buffer         []byte // the bytes from location on; never reused
}

// NewReader returns a reader that starts with the record at location.
func (l *Log) NewReader(location Location, readAheadBytes int64) *Reader {
	return &Reader{log: l, location: location, readAheadBytes: readAheadBytes}
}

func (l *Log) findSegment(segment uint64) (info segmentInfo, isLast bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := segment - l.firstSegment
	if segment < l.firstSegment || index >= uint64(len(l.segments)) {
		return segmentInfo{}, false, ErrDropped
	}
	return l.segments[index], index == uint64(len(l.segments)-1), nil
}

// Next returns the next record, whose Data the caller owns. It returns io.EOF
// after the last flushed record, and [ErrDropped] if the segment was dropped.
func (r *Reader) Next() (Record, error) {
	for readRecordSize(r.buffer) > int64(len(r.buffer)) {
		if err := r.fillBuffer(); err != nil {
			return Record{}, err
		}
	}
	record, valid := parseRecord(r.location, r.format, r.buffer)
	if !valid {
		return Record{}, r.classifyError(r.location.NewCorruptionError("invalid record"))
	}
	size := headerBytes + len(record.Data)
	r.location.Offset += uint32(size)
	r.buffer = r.buffer[size:]
	return record, nil
}

func (r *Reader) fillBuffer() error {
	info, isLast, err := r.log.findSegment(r.location.Segment)
	if err != nil {
		return err
	}
	r.format = info.format
	r.location.Offset = max(r.location.Offset, firstRecordOffset(info.format))
	remaining := int64(info.readableLength) - int64(r.location.Offset)
	switch {
	case remaining == 0 && isLast:
		return io.EOF
	case remaining == 0:
		r.location = Location{Segment: r.location.Segment + 1}
		r.buffer = nil
		return nil
	case readRecordSize(r.buffer) > remaining:
		return r.classifyError(r.location.NewCorruptionError("invalid record length"))
	}
	file, err := r.log.fs.Open(formatSegmentName(r.location.Segment))
	if err != nil {
		return r.classifyError(err)
	}
	defer file.Close()
	r.lastReadBytes = min(max(2*r.lastReadBytes, firstReadBytes), r.readAheadBytes)
	buffer := make([]byte, min(remaining, max(r.lastReadBytes, readRecordSize(r.buffer))))
	if _, err := file.ReadAt(buffer, int64(r.location.Offset)); err != nil {
		return r.classifyError(err)
	}
	r.buffer = buffer
	return nil
}

// classifyError distinguishes a segment that was dropped during the read from a corrupt one.
func (r *Reader) classifyError(readErr error) error {
	if _, _, err := r.log.findSegment(r.location.Segment); err != nil {
		return err
	}
	return ClassifyReadError(formatSegmentName(r.location.Segment), int64(r.location.Offset), readErr)
}
