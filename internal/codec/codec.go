// Package codec reads and writes msgpack through one description of each
// layout, so that an encoder and its decoder cannot disagree.
//
// Decoding validates all input. msgpack's own Unmarshal allocates whatever length
// the input declares and truncates integers silently; here every length is checked
// against the bytes that remain and every integer against its type.
package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/xslices"
)

// ErrMalformed marks bytes that do not follow their layout.
var ErrMalformed = errors.New("malformed data")

// Value is anything with a layout. Code visits its fields in order. When
// encoding it must not write to them: values are shared between goroutines.
type Value interface{ Code(*Coder) }

// Coder encodes or decodes, and keeps the first error. The zero value is
// ready, and may be reused but not copied or shared.
type Coder struct {
	// Format1 makes the decoder read stored format 1, whose layouts have no
	// [Coder.Extension] blocks. Encoding always writes the current format.
	Format1 bool

	decoding bool
	err      error

	encoder *msgpack.Encoder
	output  outputBuffer

	decoder *msgpack.Decoder
	input   []byte
	reader  bytes.Reader // of input
	// extensionEnd is reader.Len() at the end of the extension block being decoded.
	extensionEnd int
}

// outputBuffer is a writer that cannot fail, so the encoder's errors are ignored.
type outputBuffer []byte

func (b *outputBuffer) Write(data []byte) (int, error) {
	*b = xslices.AppendDoubling(*b, data...)
	return len(data), nil
}

func (b *outputBuffer) WriteByte(value byte) error {
	*b = xslices.AppendDoubling(*b, value)
	return nil
}

// Append appends the encoding of value to buffer, and returns the extended buffer.
func (c *Coder) Append(buffer []byte, value Value) []byte {
	if c.encoder == nil {
		c.encoder = msgpack.NewEncoder(&c.output)
	}
	c.decoding = false
	c.err = nil
	c.output = buffer
	value.Code(c)
	buffer = c.output
	c.output = nil
	return buffer
}

// DecodePrefix decodes value from the start of data and returns what follows it.
// Byte slices in value alias data.
func (c *Coder) DecodePrefix(data []byte, value Value) (rest []byte, err error) {
	if c.decoder == nil {
		c.decoder = msgpack.NewDecoder(&c.reader)
	}
	c.decoding = true
	c.err = nil
	c.input = data
	c.reader.Reset(data)
	value.Code(c)
	rest = data[len(data)-c.reader.Len():]
	c.reader.Reset(nil)
	c.input = nil
	return rest, c.err
}

// Decode decodes value, which must fill data exactly. Byte slices in value alias data.
func (c *Coder) Decode(data []byte, value Value) error {
	rest, err := c.DecodePrefix(data, value)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%w: %d trailing bytes", ErrMalformed, len(rest))
	}
	return err
}

// Encode returns the encoding of value.
func Encode(value Value) []byte { return new(Coder).Append(nil, value) }

// Decode is [Coder.Decode] with a new Coder.
func Decode(data []byte, value Value) error { return new(Coder).Decode(data, value) }

// Decoding reports whether fields are being read from the input.
func (c *Coder) Decoding() bool { return c.decoding }

// Require fails a decode with reason unless condition is true.
func (c *Coder) Require(condition bool, reason string) {
	if !condition && c.decoding && c.err == nil {
		c.err = fmt.Errorf("%w: %s", ErrMalformed, reason)
	}
}

// Uint codes an unsigned integer.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Coder, field *T) {
	if !c.decoding {
		_ = c.encoder.EncodeUint(uint64(*field))
	} else if c.err == nil {
		decoded, err := c.decoder.DecodeUint64()
		*field = T(decoded)
		c.Require(err == nil && uint64(*field) == decoded, "invalid or out-of-range integer")
	}
}

// Bool codes a boolean.
func (c *Coder) Bool(field *bool) {
	if !c.decoding {
		_ = c.encoder.EncodeBool(*field)
	} else if c.err == nil {
		decoded, err := c.decoder.DecodeBool()
		*field = decoded
		c.Require(err == nil, "invalid boolean")
	}
}

// Bytes codes a byte string, and decodes it without a copy.
func (c *Coder) Bytes(field *[]byte) {
	if !c.decoding {
		c.BytesHead(field)
		c.output = append(c.output, *field...)
		return
	}
	length := c.decodeBytesLength("invalid byte string length")
	if c.err != nil {
		return
	}
	start := len(c.input) - c.reader.Len()
	*field = c.input[start : start+length : start+length]
	_, _ = c.reader.Seek(int64(length), io.SeekCurrent) // length is within bounds
}

// decodeBytesLength reads the header of a byte string. It fails the decode with reason
// unless the input holds that many more bytes.
func (c *Coder) decodeBytesLength(reason string) int {
	if c.err != nil {
		return 0
	}
	length, err := c.decoder.DecodeBytesLen()
	c.Require(err == nil && length >= 0 && length <= c.reader.Len(), reason)
	return length
}

// BytesHead is Bytes for a large last field. Encoding writes only its length,
// and the caller writes the bytes themselves next, without a copy.
func (c *Coder) BytesHead(field *[]byte) {
	if c.decoding {
		c.Bytes(field)
	} else {
		_ = c.encoder.EncodeBytesLen(len(*field))
	}
}

// String codes a string of at most maxBytes. Encoding truncates a longer one.
func (c *Coder) String(field *string, maxBytes int) {
	data := []byte((*field)[:min(len(*field), maxBytes)])
	c.Bytes(&data)
	c.Require(len(data) <= maxBytes, "string too long")
	if c.decoding && c.err == nil {
		*field = string(data)
	}
}

// Timestamp codes a timestamp.
func (c *Coder) Timestamp(field *clock.Timestamp) {
	Uint(c, &field.Time)
	Uint(c, &field.Process)
}

// Slice codes a list. Decoding refuses one of more than maxLength items.
func Slice[S ~[]T, T any](c *Coder, field *S, maxLength int, codeItem func(*Coder, *T)) {
	if !c.decoding {
		_ = c.encoder.EncodeArrayLen(len(*field))
		for i := range *field {
			codeItem(c, &(*field)[i])
		}
		return
	}
	*field = nil
	if c.err != nil {
		return
	}
	length, err := c.decoder.DecodeArrayLen()
	c.Require(err == nil && length >= 0 && length <= min(maxLength, c.reader.Len()), "invalid list length")
	if c.err != nil || length == 0 {
		return
	}
	*field = make(S, length)
	for i := 0; i < length && c.err == nil; i++ {
		codeItem(c, &(*field)[i])
	}
}

// Values is Slice for items that have a layout.
func Values[S ~[]T, T any, P interface {
	*T
	Value
}](c *Coder, field *S, maxLength int) {
	Slice(c, field, maxLength, func(c *Coder, item *T) { P(item).Code(c) })
}

// Optional codes a boolean that says whether *field is set, and then the value if it is.
func Optional[T any](c *Coder, field **T, codeValue func(*Coder, *T)) {
	isPresent := *field != nil
	c.Bool(&isPresent)
	if !isPresent {
		return
	}
	if c.decoding {
		*field = new(T)
	}
	codeValue(c, *field)
}
