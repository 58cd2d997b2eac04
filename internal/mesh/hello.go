package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
)

// Every message of a handshake is a hello, whose integers are big-endian:
//
//	"TOMC" | format (1 byte) | length of the fields (2 bytes) | msgpack fields | CRC-32C of all before it
//
// A reader ignores fields after those that it knows, so a later release may add
// some without a new format. Format 1, of wire version 1, had no checksum.
const (
	magic             = "TOMC"
	helloFormat       = 2
	helloHeaderSize   = len(magic) + 3
	helloChecksumSize = 4
	maxHelloFields    = 1024
	// MaxApplication is the maximum length of Config.Application.
	MaxApplication = 64
)

var (
	errUnknownProtocol = errors.New("the other side is not a tomcast node")
	errHTTPClient      = errors.New("the other side speaks HTTP")
	errTLSClient       = errors.New("the other side speaks TLS")
	errVersion1        = fmt.Errorf("%w: the other node runs an older release, with wire version 1, which cannot link to this one: "+
		"stop every node, upgrade them all, then start them (back up an in-memory group first)", ErrVersion)
)

// helloIdentity is the first fields of a hello, which are the same in every format.
type helloIdentity struct {
	from, to               clock.ProcessID
	incarnation            uint64
	minVersion, maxVersion uint8
	gossip                 bool   // the connection is for memberlist
	addr                   string // the sender's advertised address, if it has one
}

func (h *helloIdentity) Code(c *codec.Coder) {
	codec.Uint(c, &h.from)
	codec.Uint(c, &h.to)
	codec.Uint(c, &h.incarnation)
	codec.Uint(c, &h.minVersion)
	codec.Uint(c, &h.maxVersion)
	c.Bool(&h.gossip)
	c.String(&h.addr, maxAddressLength)
}

type hello struct {
	helloIdentity
	application string
	timeout     time.Duration
	leaf        bool
	rejection   rejection
}

func (h *hello) Code(c *codec.Coder) {
	h.helloIdentity.Code(c)
	c.String(&h.application, MaxApplication)
	nanoseconds := uint64(h.timeout)
	codec.Uint(c, &nanoseconds)
	c.Require(nanoseconds <= math.MaxInt64, "timeout out of range")
	if c.Decoding() {
		h.timeout = time.Duration(nanoseconds)
	}
	c.Bool(&h.leaf)
	codec.Uint(c, &h.rejection.reason)
	h.rejection.other.Code(c)
}

func writeHello(w io.Writer, h hello) error {
	message := new(codec.Coder).Append(append([]byte(magic), helloFormat, 0, 0), &h)
	binary.BigEndian.PutUint16(message[helloHeaderSize-2:], uint16(len(message)-helloHeaderSize))
	_, err := w.Write(binary.BigEndian.AppendUint32(message, crc32.Checksum(message, castagnoli)))
	return err
}

// readHello reads exactly one hello. With errVersion1 it also returns the
// sender's identity, if that can be decoded.
func readHello(r io.Reader) (hello, error) {
	var buf [helloHeaderSize + maxHelloFields + helloChecksumSize]byte
	_, err := io.ReadFull(r, buf[:helloHeaderSize])
	if isTLSAlert(err) {
		return hello{}, fmt.Errorf("%w: the other side rejected this node's certificate: %w", ErrAuth, err)
	} else if err != nil {
		return hello{}, err
	}
	format := buf[len(magic)]
	length := int(binary.BigEndian.Uint16(buf[helloHeaderSize-2:]))
	switch {
	case buf[0] == 22 && buf[1] == 3: // a TLS handshake record
		return hello{}, errTLSClient
	case isHTTPRequest(buf[:helloHeaderSize]):
		return hello{}, errHTTPClient
	case string(buf[:len(magic)]) != magic || length > maxHelloFields:
		return hello{}, errUnknownProtocol
	}
	end := helloHeaderSize + length
	fields := buf[helloHeaderSize:end]
	if format == 1 {
		return readVersion1Identity(r, fields), errVersion1
	}
	if _, err := io.ReadFull(r, buf[helloHeaderSize:end+helloChecksumSize]); err != nil {
		return hello{}, err
	}
	if binary.BigEndian.Uint32(buf[end:]) != crc32.Checksum(buf[:end], castagnoli) {
		return hello{}, ErrChecksum
	}
	if format != helloFormat {
		return hello{}, fmt.Errorf("%w: the other side's handshake has format %d, expected %d", ErrVersion, format, helloFormat)
	}
	var h hello
	if _, err := new(codec.Coder).DecodePrefix(fields, &h); err != nil {
		return hello{}, err
	}
	if !isPrintable(h.addr+h.rejection.other.addr) || h.from == 0 && h.rejection.reason == notRejected {
		return hello{}, errUnknownProtocol
	}
	return h, nil
}

// readVersion1Identity fills fields from r, and returns the zero hello unless they name a sender.
func readVersion1Identity(r io.Reader, fields []byte) hello {
	var h hello
	_, err := io.ReadFull(r, fields)
	if err == nil {
		_, err = new(codec.Coder).DecodePrefix(fields, &h.helloIdentity)
	}
	if err != nil || !isValidAddress(h.addr) {
		return hello{}
	}
	return h
}

// isHTTPRequest reports whether a connection's first five bytes begin an HTTP request.
func isHTTPRequest(prefix []byte) bool {
	return slices.Contains([]string{"GET /", "POST ", "DELET"}, string(prefix[:5]))
}
