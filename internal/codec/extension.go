package codec

import (
	"encoding/binary"
	"io"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// extensionHeaderBytes is the size of a msgpack bin 32 header.
const extensionHeaderBytes = 5

// Extension codes a length-prefixed block of fields, to which later releases
// may append. A decoder skips trailing fields that it does not know, and leaves
// the fields of an absent block (stored format 1) unchanged. Guard each field
// that a later release appends with [Coder.HasMore].
func (c *Coder) Extension(codeFields func()) {
	if !c.decoding {
		c.output = append(c.output, msgpcode.Bin32, 0, 0, 0, 0)
		start := len(c.output)
		codeFields()
		c.writeExtensionLength(start)
		return
	}
	if c.Format1 {
		return
	}
	length := c.decodeBytesLength("invalid extension length")
	if c.err != nil {
		return
	}
	outerEnd := c.extensionEnd
	end := c.reader.Len() - length
	c.extensionEnd = end
	codeFields()
	c.extensionEnd = outerEnd
	c.Require(c.reader.Len() >= end, "a field overruns its extension block")
	_, _ = c.reader.Seek(int64(-end), io.SeekEnd) // end is within bounds
}

// writeExtensionLength completes the header of the block at output[start:], and
// shortens it to bin 8 if the block is small.
func (c *Coder) writeExtensionLength(start int) {
	header := start - extensionHeaderBytes
	length := len(c.output) - start
	if length > 255 {
		binary.BigEndian.PutUint32(c.output[header+1:], uint32(length))
		return
	}
	c.output = append(append(c.output[:header], msgpcode.Bin8, byte(length)), c.output[start:]...)
}

// HasMore reports whether the current extension block has another field. It is
// always true when encoding.
func (c *Coder) HasMore() bool { return !c.decoding || c.err == nil && c.reader.Len() > c.extensionEnd }
