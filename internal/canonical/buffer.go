package canonical

import (
	"errors"
	"io"
)

// A state's encoding is held in chunks, so that it is never copied to grow.
const (
	minChunkSize = 256
	maxChunkSize = 256 << 10
)

// nextChunkSize doubles the total size until chunks reach maxChunkSize.
func nextChunkSize(totalSize int) int { return min(max(totalSize, minChunkSize), maxChunkSize) }

// output is the destination of an encoding. Its writes never fail.
type output struct {
	buffer []byte
	// isChunked moves a full buffer to segments. Otherwise the buffer grows.
	isChunked bool
	segments  []segment
	// baseOffset is the offset of buffer[0] in the body.
	baseOffset int
}

// segment is one part of a captured body.
type segment interface {
	writeTo(writer io.Writer, includeAnnotations bool) error
}

type byteSegment []byte

func (s byteSegment) writeTo(writer io.Writer, _ bool) error {
	_, err := writer.Write(s)
	return err
}

func (o *output) offset() int { return o.baseOffset + len(o.buffer) }

// sealSegment moves the buffered bytes to segments, and keeps the spare capacity.
func (o *output) sealSegment() {
	if len(o.buffer) > 0 {
		o.segments = append(o.segments, byteSegment(o.buffer))
		o.baseOffset += len(o.buffer)
		o.buffer = o.buffer[len(o.buffer):]
	}
}

// appendSegment adds a segment after the buffered bytes. Offsets do not count it.
func (o *output) appendSegment(s segment) {
	o.sealSegment()
	o.segments = append(o.segments, s)
}

func (o *output) startChunk() {
	o.sealSegment()
	o.buffer = make([]byte, 0, nextChunkSize(o.baseOffset))
}

func (o *output) append(data []byte) {
	for o.isChunked && len(data) > cap(o.buffer)-len(o.buffer) {
		spare := cap(o.buffer) - len(o.buffer)
		o.buffer = append(o.buffer, data[:spare]...)
		data = data[spare:]
		o.startChunk()
	}
	o.buffer = append(o.buffer, data...)
}

func (o *output) Write(data []byte) (int, error) {
	o.append(data)
	return len(data), nil
}

func (o *output) WriteByte(b byte) error {
	if o.isChunked && len(o.buffer) == cap(o.buffer) {
		o.startChunk()
	}
	o.buffer = append(o.buffer, b)
	return nil
}

// input is the source of a decoding. It releases each chunk once it is consumed.
type input struct {
	chunk       []byte
	position    int // in chunk
	laterChunks [][]byte
	size        int // of chunk and laterChunks together
	// baseOffset is the offset of chunk[0] in the body.
	baseOffset int
}

// readInput reads all of reader. Declared lengths can then be checked against its size.
func readInput(reader io.Reader) (input, error) {
	var in input
	for {
		chunk := make([]byte, nextChunkSize(in.size))
		var length int
		var err error
		for length < len(chunk) && err == nil {
			var count int
			count, err = reader.Read(chunk[length:])
			length += count
		}
		in.laterChunks = append(in.laterChunks, chunk[:length])
		in.size += length
		if errors.Is(err, io.EOF) {
			return in, nil
		}
		if err != nil {
			return input{}, err
		}
	}
}

func (in *input) offset() int    { return in.baseOffset + in.position }
func (in *input) remaining() int { return in.size - in.position }

// buffered returns the unread bytes of the current chunk, which is empty only at the end.
func (in *input) buffered() []byte {
	for in.position == len(in.chunk) && len(in.laterChunks) > 0 {
		in.nextChunk()
	}
	return in.chunk[in.position:]
}

func (in *input) nextChunk() {
	in.size -= len(in.chunk)
	in.baseOffset += len(in.chunk)
	in.chunk = in.laterChunks[0]
	in.position = 0
	in.laterChunks[0] = nil
	in.laterChunks = in.laterChunks[1:]
}

// next consumes length bytes, which must not exceed remaining. The result aliases
// the input unless it spans chunks.
func (in *input) next(length int) []byte {
	buffered := in.buffered()
	if length <= len(buffered) {
		in.position += length
		return buffered[:length]
	}
	joined := make([]byte, length)
	in.fill(joined)
	return joined
}

// fill consumes len(destination) bytes, which must not exceed remaining.
func (in *input) fill(destination []byte) {
	for len(destination) > 0 {
		count := copy(destination, in.buffered())
		in.position += count
		destination = destination[count:]
	}
}

func (in *input) Read(destination []byte) (int, error) {
	buffered := in.buffered()
	if len(buffered) == 0 {
		return 0, io.EOF
	}
	count := copy(destination, buffered)
	in.position += count
	return count, nil
}

func (in *input) ReadByte() (byte, error) {
	buffered := in.buffered()
	if len(buffered) == 0 {
		return 0, io.EOF
	}
	in.position++
	return buffered[0], nil
}

// UnreadByte must directly follow ReadByte.
func (in *input) UnreadByte() error {
	in.position--
	return nil
}
