package codec

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

// layout adapts a function to [Value].
type layout func(*Coder)

func (l layout) Code(c *Coder) { l(c) }

// record has a field of each type.
type record struct {
	Number   uint8
	Flag     bool
	Data     []byte
	Text     string
	List     []uint64
	Optional *uint32
}

func (r *record) Code(c *Coder) {
	Uint(c, &r.Number)
	c.Bool(&r.Flag)
	c.Bytes(&r.Data)
	c.Extension(func() {
		c.String(&r.Text, 4)
		Slice(c, &r.List, 2, Uint)
	})
	Optional(c, &r.Optional, Uint)
}

func TestDecode_RoundTripsAndRejectsEveryTruncation(t *testing.T) {
	original := record{200, true, []byte("data"), "text", []uint64{1, 1 << 63}, new(uint32(7))}
	encoded := Encode(&original)
	var decoded record
	testutil.RequireNoError(t, Decode(encoded, &decoded))
	if !reflect.DeepEqual(decoded, original) {
		t.Errorf("decoded %+v, expected %+v", decoded, original)
	}
	for length := range encoded {
		testutil.AssertErrorIs(t, Decode(encoded[:length], new(record)), ErrMalformed)
	}
}

func TestDecode_RejectsMalformedInput(t *testing.T) {
	codeByte := func(c *Coder) { Uint(c, new(uint8)) }
	codeList := func(c *Coder) { Slice(c, new([]uint8), 2, Uint) }
	codeBlock := func(c *Coder) { c.Extension(func() { codeByte(c) }) }
	for name, test := range map[string]struct {
		layout layout
		input  string
	}{
		"trailing byte":            {codeByte, "\x01\x01"},
		"integer overflow":         {codeByte, "\xcd\x01\x00"},
		"integer for a boolean":    {func(c *Coder) { c.Bool(new(bool)) }, "\x01"},
		"length beyond the input":  {func(c *Coder) { c.Bytes(new([]byte)) }, "\xc6\xff\xff\xff\xff"},
		"nil for a byte string":    {func(c *Coder) { c.Bytes(new([]byte)) }, "\xc0"},
		"string over its limit":    {func(c *Coder) { c.String(new(string), 1) }, "\xc4\x02ab"},
		"list over its limit":      {codeList, "\x93\x01\x02\x03"},
		"nil for a list":           {codeList, "\xc0"},
		"block beyond the input":   {codeBlock, "\xc4\x02\x01"},
		"field overruns its block": {codeBlock, "\xc4\x01\xcc\xff"},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.AssertErrorIs(t, Decode([]byte(test.input), test.layout), ErrMalformed)
		})
	}
}

// newVersionedLayout has fields[1] in a block, fields[2] appended to that block in version 2,
// and fields[0] after the block.
func newVersionedLayout(version int, fields *[3]uint8) layout {
	return func(c *Coder) {
		c.Extension(func() {
			c.Extension(func() { Uint(c, &fields[1]) }) // must not move the outer block's end
			if version == 2 && c.HasMore() {
				Uint(c, &fields[2])
			}
		})
		Uint(c, &fields[0])
	}
}

func TestExtension_IsCompatibleAcrossVersions(t *testing.T) {
	for name, test := range map[string]struct {
		writerVersion, readerVersion int
		expected                     [3]uint8
	}{
		"same version":                 {2, 2, [3]uint8{10, 11, 12}},
		"old reader skips a new field": {2, 1, [3]uint8{10, 11, 0}},
		"new reader keeps the default": {1, 2, [3]uint8{10, 11, 0}},
	} {
		var decoded [3]uint8
		encoded := Encode(newVersionedLayout(test.writerVersion, &[3]uint8{10, 11, 12}))
		testutil.AssertNoError(t, Decode(encoded, newVersionedLayout(test.readerVersion, &decoded)))
		testutil.AssertEqual(t, name, decoded, test.expected)
	}
}

func TestExtension_IsAbsentInFormat1(t *testing.T) {
	fields := [3]uint8{0, 98, 99}
	testutil.RequireNoError(t, (&Coder{Format1: true}).Decode([]byte{10}, newVersionedLayout(2, &fields)))
	testutil.AssertEqual(t, "fields", fields, [3]uint8{10, 98, 99})
}

func TestExtension_UsesShortHeaderUpTo255Bytes(t *testing.T) {
	for length, header := range map[int]string{0: "\xc4\x00", 255: "\xc4\xff", 256: "\xc6\x00\x00\x01\x00"} {
		block := layout(func(c *Coder) {
			c.Extension(func() {
				for range length {
					Uint(c, new(uint8(1)))
				}
			})
		})
		encoded := Encode(block)
		testutil.AssertEqual(t, "encoding", encoded, append([]byte(header), bytes.Repeat([]byte{1}, length)...))
		testutil.AssertNoError(t, Decode(encoded, block))
	}
}
