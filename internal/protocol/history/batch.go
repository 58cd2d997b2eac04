package history

import (
	"encoding/binary"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A batch is its messages end to end, each a msgpack bin:
//
//	c4 len8 bytes | c5 len16 bytes | c6 len32 bytes
//
// These few lines are the only work done per message, so they bypass the
// msgpack encoder and its calls through interfaces.

// MessageOverhead is the most that AppendMessage adds to a payload.
const MessageOverhead = 5

// AppendMessage adds one message to a batch.
func AppendMessage(batch, payload []byte) []byte {
	switch n := len(payload); {
	case n <= math.MaxUint8:
		batch = append(batch, msgpcode.Bin8, byte(n))
	case n <= math.MaxUint16:
		batch = binary.BigEndian.AppendUint16(append(batch, msgpcode.Bin16), uint16(n))
	default:
		batch = binary.BigEndian.AppendUint32(append(batch, msgpcode.Bin32), uint32(n))
	}
	return append(batch, payload...)
}

// NextMessage splits the first message off a batch that has passed [Entry.Validate].
func NextMessage(batch []byte) (payload, rest []byte) {
	start, end := locatePayload(batch)
	return batch[start:end:end], batch[end:]
}

// locatePayload returns the bounds of the first payload. It returns 0, 0 for a bad header.
func locatePayload(b []byte) (start, end int) {
	switch {
	case len(b) >= 2 && b[0] == msgpcode.Bin8:
		return 2, 2 + int(b[1])
	case len(b) >= 3 && b[0] == msgpcode.Bin16:
		return 3, 3 + int(b[1])<<8 + int(b[2])
	case len(b) >= 5 && b[0] == msgpcode.Bin32:
		return 5, 5 + int(binary.BigEndian.Uint32(b[1:]))
	}
	return 0, 0
}

func isWellFormedBatch(batch []byte, count uint32) bool {
	for range count {
		start, end := locatePayload(batch)
		if start == 0 || end < start || end > len(batch) {
			return false
		}
		batch = batch[end:]
	}
	return len(batch) == 0
}
