package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
)

// A frame has a header of four big-endian 32-bit words, a head and a body:
//
//	checksum | length | ^length | control bit, head length | head | body
//	         '------------ covered by the checksum ------------'
//
// length counts the head and the body, and the checksum is a CRC-32C. The body is
// left out because the head carries its checksum, which the Handler verifies.
//
// The complement of length lets the reader detect a corrupt length at once.
// Otherwise it would wait for bytes that belong to later frames, while the link
// seemed alive.
const (
	lengthOffset     = 4
	complementOffset = 8
	headLengthOffset = 12
	frameHeaderSize  = 16
	// controlBit marks a frame that is for the mesh itself, not for the Handler.
	controlBit = 1 << 31

	// MaxFrame is the maximum of head plus body. A longer frame, sent or received, closes the link.
	MaxFrame = 17 << 20

	readBufferSize = 64 << 10
	// Up to copyLimit bytes, a copy costs less than a separate buffer or read.
	copyLimit = 4 << 10
	// maxIdleBuffer is the largest send buffer that is kept for reuse.
	maxIdleBuffer = 2 << 20
)

var (
	castagnoli      = crc32.MakeTable(crc32.Castagnoli)
	errFrameTooLong = errors.New("frame too long")
)

func newFrameTooLongError(length uint64) error {
	return fmt.Errorf("%w: %d bytes, where the limit is %d", errFrameTooLong, length, MaxFrame)
}

// frameReader splits a stream into verified frames.
type frameReader struct {
	src io.Reader
	// onControl is given each control frame, which it must not retain.
	onControl  func([]byte) error
	buf        []byte
	start, end int // the unparsed part of buf
	frames     [][]byte
	// After a large frame the next is likely large too. Reading little of it
	// into buf leaves little to copy.
	afterLarge bool
}

func newFrameReader(src io.Reader, onControl func([]byte) error) *frameReader {
	return &frameReader{src: src, onControl: onControl, buf: make([]byte, readBufferSize)}
}

// readFrames blocks for one frame, and returns it with all others that are
// complete. The outer slice is valid until the next call.
func (r *frameReader) readFrames() ([][]byte, error) {
	clear(r.frames)
	r.frames = r.frames[:0]
	for {
		nextLength, err := r.parseBuffered()
		switch {
		case len(r.frames) > 0:
			return r.frames, nil // an invalid frame stays in buf, so the next call returns err
		case err != nil:
			return nil, err
		case nextLength > copyLimit:
			err = r.readLargeFrame(nextLength)
		default:
			err = r.fillBuffer()
		}
		if err != nil {
			return nil, err
		}
		if len(r.frames) > 0 {
			return r.frames, nil
		}
	}
}

// parseBuffered consumes the complete frames in buf. It returns the length of
// the next frame, or 0 if its header has not arrived.
func (r *frameReader) parseBuffered() (nextLength int, err error) {
	for r.end-r.start >= frameHeaderSize {
		data := r.buf[r.start:r.end]
		length := binary.BigEndian.Uint32(data[lengthOffset:])
		headWord := binary.BigEndian.Uint32(data[headLengthOffset:])
		headLength := headWord &^ controlBit
		switch {
		case length != ^binary.BigEndian.Uint32(data[complementOffset:]) || headLength > length:
			return 0, ErrChecksum
		case length > MaxFrame:
			return 0, newFrameTooLongError(uint64(length))
		case int(length) > len(data)-frameHeaderSize:
			return int(length), nil
		case binary.BigEndian.Uint32(data) != crc32.Checksum(data[lengthOffset:frameHeaderSize+headLength], castagnoli):
			return 0, ErrChecksum
		}
		content := data[frameHeaderSize : frameHeaderSize+length]
		if headWord&controlBit == 0 {
			frame := make([]byte, len(content))
			copy(frame, content)
			r.frames = append(r.frames, frame)
		} else if err := r.onControl(content[:headLength]); err != nil {
			return 0, err
		}
		r.start += frameHeaderSize + len(content)
	}
	return 0, nil
}

// fillBuffer moves the unparsed bytes to the front of buf, and reads at least one more.
func (r *frameReader) fillBuffer() error {
	r.end = copy(r.buf, r.buf[r.start:r.end])
	r.start = 0
	free := r.buf[r.end:]
	if r.afterLarge {
		free = free[:copyLimit]
		r.afterLarge = false
	}
	n, err := io.ReadAtLeast(r.src, free, 1)
	r.end += n
	return err
}

// readLargeFrame reads the rest of the next frame directly into its own allocation.
func (r *frameReader) readLargeFrame(length int) error {
	header := r.buf[r.start:][:frameHeaderSize]
	frame := make([]byte, length)
	buffered := copy(frame, r.buf[r.start+frameHeaderSize:r.end])
	r.start, r.end = 0, 0
	r.afterLarge = length > readBufferSize/2
	if _, err := io.ReadFull(r.src, frame[buffered:]); err != nil {
		return err
	}
	headWord := binary.BigEndian.Uint32(header[headLengthOffset:])
	head := frame[:headWord&^controlBit]
	checksum := crc32.Update(crc32.Checksum(header[lengthOffset:], castagnoli), castagnoli, head)
	if checksum != binary.BigEndian.Uint32(header) {
		return ErrChecksum
	}
	if headWord&controlBit != 0 {
		return r.onControl(head)
	}
	r.frames = append(r.frames, frame)
	return nil
}

// sendBatch holds outgoing frames: headers, heads and small bodies in one
// buffer, and large bodies by reference.
type sendBatch struct {
	copied []byte
	large  []largeBody
	size   int
}

// largeBody is sent after copied[:offset].
type largeBody struct {
	offset int
	body   []byte
}

// addFrame appends a frame. flags is 0 or controlBit.
func (b *sendBatch) addFrame(flags uint32, head, body []byte) {
	length := len(head) + len(body)
	b.size += frameHeaderSize + length
	copiedBody := body
	if len(body) > copyLimit {
		copiedBody = nil
	}
	start := len(b.copied)
	headEnd := start + frameHeaderSize + len(head)
	end := headEnd + len(copiedBody)
	if end > cap(b.copied) {
		b.copied = slices.Grow(b.copied, end) // doubles, where append would add a quarter
	}
	b.copied = b.copied[:end]
	covered := b.copied[start:headEnd]
	binary.BigEndian.PutUint32(covered[lengthOffset:], uint32(length))
	binary.BigEndian.PutUint32(covered[complementOffset:], ^uint32(length))
	binary.BigEndian.PutUint32(covered[headLengthOffset:], flags|uint32(len(head)))
	copy(covered[frameHeaderSize:], head)
	copy(b.copied[headEnd:], copiedBody)
	binary.BigEndian.PutUint32(covered, crc32.Checksum(covered[lengthOffset:], castagnoli))
	if len(body) > copyLimit {
		b.large = append(b.large, largeBody{end, body})
	}
}

// appendTo appends the buffers of the batch, in sending order.
func (b *sendBatch) appendTo(buffers net.Buffers) net.Buffers {
	start := 0
	for _, large := range b.large {
		buffers = append(buffers, b.copied[start:large.offset], large.body)
		start = large.offset
	}
	if start < len(b.copied) {
		buffers = append(buffers, b.copied[start:])
	}
	return buffers
}

// discard drops the first n bytes of a batch that has no large body.
func (b *sendBatch) discard(n int) {
	b.copied = b.copied[:copy(b.copied, b.copied[n:])]
	b.size -= n
}

func (b *sendBatch) reset() {
	if cap(b.copied) > maxIdleBuffer {
		b.copied = nil
	}
	clear(b.large)
	*b = sendBatch{copied: b.copied[:0], large: b.large[:0]}
}
