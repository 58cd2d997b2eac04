package wal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A segment file is a preamble, a watermark and records. Integers are
// little-endian, and checksums are CRC-32C.
//
//	preamble:  "tomcastL" | format u32 | length of the previous segment u32 | CRC u32
//	watermark: synced length u32 | CRC u32      (absent in format 1)
//	record:    tag u32 | CRC u32 | head length u32 | body length u32 | body CRC u32 |
//	           synced length u32 | kind u8 | head | body
//
// A record's CRC covers its location, the rest of its header and its head, so
// old records in a recycled file are never valid. The body has its own CRC,
// which the sender has already computed.
//
// A record's synced length is how much of the segment was durable when it was
// written. It distinguishes a torn write from corruption: invalid bytes below a
// later record's synced length were once valid. The watermark is overwritten in
// place with the same value, and detects truncation, which leaves no later record.
const (
	segmentMagic   = "tomcastL"
	preambleBytes  = 20
	watermarkBytes = 8
	headerBytes    = 25

	// kindContinued follows the last record of a finished segment, so that a
	// missing next file is not mistaken for the end of the log.
	kindContinued = 0xff

	segmentPrefix = "log-"
	sparePrefix   = "spare-"
	// SegmentPattern is a regular expression for the name of a segment file.
	SegmentPattern = segmentPrefix + `(\d{12})`
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	littleEndian = binary.LittleEndian
)

func formatSegmentName(segment uint64) string { return fmt.Sprintf("%s%012d", segmentPrefix, segment) }

// Location is where a record starts.
type Location struct {
	Segment uint64
	Offset  uint32
}

// NewCorruptionError returns a [*CorruptionError] for this location.
func (l Location) NewCorruptionError(format string, args ...any) error {
	return NewCorruptionError(formatSegmentName(l.Segment), int64(l.Offset), format, args...)
}

// Record is a record that has been read and verified.
type Record struct {
	Location Location
	Format   uint32 // of its segment
	Kind     uint8
	Data     []byte // the head followed by the body

	syncedLength uint32
}

// segmentHeader is the preamble and the watermark.
type segmentHeader struct {
	format         uint32
	previousLength uint32
	syncedLength   uint32
}

func firstRecordOffset(format uint32) uint32 {
	if format == Format1 {
		return preambleBytes
	}
	return preambleBytes + watermarkBytes
}

func appendChecksum(data []byte) []byte {
	return littleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func hasValidChecksum(data []byte) bool {
	end := len(data) - crc32.Size
	return littleEndian.Uint32(data[end:]) == crc32.Checksum(data[:end], castagnoli)
}

func encodeWatermark(syncedLength uint32) []byte {
	return appendChecksum(littleEndian.AppendUint32(nil, syncedLength))
}

func encodeSegmentHeader(previousLength uint32) []byte {
	preamble := littleEndian.AppendUint32([]byte(segmentMagic), Format)
	preamble = littleEndian.AppendUint32(preamble, previousLength)
	return append(appendChecksum(preamble), encodeWatermark(0)...)
}

func parseSegmentHeader(segment uint64, data []byte) (segmentHeader, error) {
	if len(data) < preambleBytes || string(data[:len(segmentMagic)]) != segmentMagic || !hasValidChecksum(data[:preambleBytes]) {
		return segmentHeader{}, Location{segment, 0}.NewCorruptionError("invalid preamble")
	}
	header := segmentHeader{format: littleEndian.Uint32(data[8:]), previousLength: littleEndian.Uint32(data[12:])}
	if err := CheckFormat(formatSegmentName(segment), header.format); err != nil || header.format == Format1 {
		return header, err
	}
	watermark := data[preambleBytes:]
	if len(watermark) < watermarkBytes || !hasValidChecksum(watermark[:watermarkBytes]) {
		return header, Location{segment, preambleBytes}.NewCorruptionError("invalid watermark")
	}
	header.syncedLength = littleEndian.Uint32(watermark)
	return header, nil
}

// recordTag starts each record of a segment, so that recovery can search for records.
func recordTag(segment uint64) uint32 { return uint32(segment)*0x9e3779b1 | 0x80000001 }

func computeHeaderChecksum(location Location, header []byte) uint32 {
	return crc32.Update(uint32(location.Segment)*0x85ebca6b^location.Offset, castagnoli, header)
}

// appendRecordHead appends all of a record except its body.
func appendRecordHead(buffer []byte, location Location, syncedLength uint32, kind uint8, head []byte, bodyLength int, bodyChecksum uint32) []byte {
	start := len(buffer)
	for _, field := range [...]uint32{recordTag(location.Segment), 0, uint32(len(head)), uint32(bodyLength), bodyChecksum, syncedLength} {
		buffer = littleEndian.AppendUint32(buffer, field)
	}
	buffer = append(append(buffer, kind), head...)
	littleEndian.PutUint32(buffer[start+4:], computeHeaderChecksum(location, buffer[start+8:]))
	return buffer
}

// readRecordSize returns the unverified size of the record at the start of data.
func readRecordSize(data []byte) int64 {
	if len(data) < headerBytes {
		return headerBytes
	}
	return headerBytes + int64(littleEndian.Uint32(data[8:])) + int64(littleEndian.Uint32(data[12:]))
}

// parseRecord returns the record at the start of data, if it is complete and valid.
func parseRecord(location Location, format uint32, data []byte) (Record, bool) {
	size := readRecordSize(data)
	if size > int64(len(data)) || littleEndian.Uint32(data) != recordTag(location.Segment) {
		return Record{}, false
	}
	bodyOffset := headerBytes + int(littleEndian.Uint32(data[8:]))
	valid := littleEndian.Uint32(data[4:]) == computeHeaderChecksum(location, data[8:bodyOffset]) &&
		littleEndian.Uint32(data[16:]) == crc32.Checksum(data[bodyOffset:size], castagnoli)
	return Record{
		Location: location, Format: format, Kind: data[24], Data: data[headerBytes:size:size],
		syncedLength: littleEndian.Uint32(data[20:]),
	}, valid
}
