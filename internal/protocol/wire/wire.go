// Package wire defines the frames that nodes exchange. After the link's own
// header, a frame is a run of msgpack values:
//
//	version | kind | block of the kind's fields | body, if the kind has one
//
// A later release may append fields to the block: see [codec.Coder.Extension].
// The body comes last, so that it goes to the socket and comes from it without
// a copy. The link checksums all that precedes the body, and the body's own
// checksum is verified here.
package wire

import (
	"fmt"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
)

// The wire versions that this build speaks. A link uses the highest that both
// of its ends share.
const (
	MinVersion = 2
	MaxVersion = 2
)

// Frame is any message between nodes. It must not change once sent.
type Frame interface {
	codec.Value
	kind() kind
}

type kind uint8

const (
	kindStatus kind = iota + 1
	kindOrder
	kindPrepare
	kindPromise
	kindPrepareReject
	kindInstall
	kindInstallAck
	kindEntryRequest
	kindEntryResponse
	kindReadProbe
	kindReadProbeAck
	kindFetch
	kindCatchUpEntry
	kindSnapshotChunk
	kindFetchDone
	kindForward
	kindReadRequest
	kindReadResponse
	kindCount
)

var frameConstructors = [kindCount]func() Frame{
	kindStatus:        func() Frame { return new(Status) },
	kindOrder:         func() Frame { return new(Order) },
	kindPrepare:       func() Frame { return new(Prepare) },
	kindPromise:       func() Frame { return new(Promise) },
	kindPrepareReject: func() Frame { return new(PrepareReject) },
	kindInstall:       func() Frame { return new(Install) },
	kindInstallAck:    func() Frame { return new(InstallAck) },
	kindEntryRequest:  func() Frame { return new(EntryRequest) },
	kindEntryResponse: func() Frame { return new(EntryResponse) },
	kindReadProbe:     func() Frame { return new(ReadProbe) },
	kindReadProbeAck:  func() Frame { return new(ReadProbeAck) },
	kindFetch:         func() Frame { return new(Fetch) },
	kindCatchUpEntry:  func() Frame { return new(CatchUpEntry) },
	kindSnapshotChunk: func() Frame { return new(SnapshotChunk) },
	kindFetchDone:     func() Frame { return new(FetchDone) },
	kindForward:       func() Frame { return new(Forward) },
	kindReadRequest:   func() Frame { return new(ReadRequest) },
	kindReadResponse:  func() Frame { return new(ReadResponse) },
}

// Codec encodes and decodes frames. It is not safe for concurrent use.
type Codec struct {
	coder    codec.Coder
	envelope envelope
	// The last frame that was encoded, which is often sent on several links.
	encoded        Frame
	encodedVersion uint8
	head           []byte
}

type envelope struct {
	version uint8
	kind    kind
	frame   Frame
}

func (e *envelope) Code(c *codec.Coder) {
	codec.Uint(c, &e.version)
	codec.Uint(c, &e.kind)
	if c.Decoding() {
		c.Require(e.version >= MinVersion && e.version <= MaxVersion, "unknown wire version")
		if e.kind == 0 || e.kind >= kindCount {
			c.Require(false, "unknown frame kind")
			return
		}
		e.frame = frameConstructors[e.kind]()
	}
	c.Extension(func() { e.frame.Code(c) })
	if chunk, ok := e.frame.(*SnapshotChunk); ok {
		chunk.codeBody(c)
	} else if entry := getEntry(e.frame); entry != nil {
		c.BytesHead(&entry.Body)
	}
}

// Encode returns a frame in two parts. head is valid until the next call, and
// body is shared with the frame.
func (c *Codec) Encode(frame Frame, version uint8) (head, body []byte) {
	if frame != c.encoded || version != c.encodedVersion {
		c.envelope = envelope{version, frame.kind(), frame}
		c.head = c.coder.Append(c.head[:0], &c.envelope)
		c.envelope.frame = nil
		c.encoded = frame
		c.encodedVersion = version
	}
	if chunk, ok := frame.(*SnapshotChunk); ok {
		body = chunk.Data
	} else if entry := getEntry(frame); entry != nil {
		body = entry.Body
	}
	return c.head, body
}

// Decode parses and validates a frame, which keeps references into data.
func (c *Codec) Decode(data []byte) (Frame, error) {
	err := c.coder.Decode(data, &c.envelope)
	frame := c.envelope.frame
	c.envelope = envelope{}
	if entry := getEntry(frame); err == nil && entry != nil {
		err = entry.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("invalid frame: %w", err)
	}
	return frame, nil
}

func getEntry(frame Frame) *history.Entry {
	switch frame := frame.(type) {
	case *Order:
		return frame.Entry
	case *EntryResponse:
		return frame.Entry
	case *CatchUpEntry:
		return frame.Entry
	case *Forward:
		return frame.Entry
	}
	return nil
}

func codeEntryHeader(c *codec.Coder, entry **history.Entry) {
	if c.Decoding() {
		*entry = new(history.Entry)
	}
	(*entry).CodeHeader(c)
}
