package mesh

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/transport"
)

// shortReader returns at most limit bytes from each Read.
type shortReader struct {
	io.Reader
	limit int
}

func (r shortReader) Read(b []byte) (int, error) { return r.Reader.Read(b[:min(len(b), r.limit)]) }

func flipBit(data []byte, bit int) []byte {
	data = bytes.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

func encodeFrame(flags uint32, head, body []byte) []byte {
	var batch sendBatch
	batch.addFrame(flags, head, body)
	return slices.Concat(batch.appendTo(nil)...)
}

func readAllFrames(src io.Reader) (frames [][]byte, err error) {
	reader := newFrameReader(src, func([]byte) error { return nil })
	for {
		next, err := reader.readFrames()
		if err != nil {
			return frames, err
		}
		frames = append(frames, next...)
	}
}

// parseFramesReference is a simple frame reader to compare with. Its error is nil at the end of data.
func parseFramesReference(data []byte) (frames [][]byte, err error) {
	for len(data) >= frameHeaderSize {
		word := func(index int) uint32 { return binary.BigEndian.Uint32(data[4*index:]) }
		length, headLength := word(1), word(3)&^controlBit
		switch {
		case length != ^word(2) || headLength > length:
			return frames, ErrChecksum
		case length > MaxFrame:
			return frames, errFrameTooLong
		case frameHeaderSize+int(length) > len(data):
			return frames, nil
		case word(0) != crc32.Checksum(data[4:frameHeaderSize+headLength], castagnoli):
			return frames, ErrChecksum
		case word(3)&controlBit == 0:
			frames = append(frames, data[frameHeaderSize:][:length])
		}
		data = data[frameHeaderSize+length:]
	}
	return frames, nil
}

func FuzzFrameReader(f *testing.F) {
	var stream []byte
	for i, length := range []int{0, 5, copyLimit, 1, copyLimit + 1, readBufferSize, copyLimit, 3, 9, 2 * readBufferSize, 2} {
		content := newRandomBytes(length)
		flags := uint32(0)
		if i == 8 || i == 9 {
			flags = controlBit
		}
		stream = append(stream, encodeFrame(flags, content[:length/2], content[length/2:])...)
		f.Add(bytes.Clone(stream), uint16(length))
		f.Add(bytes.Clone(stream[:len(stream)-1]), uint16(65535))
	}
	f.Fuzz(func(t *testing.T, data []byte, readSize uint16) {
		expected, expectedErr := parseFramesReference(data)
		actual, err := readAllFrames(shortReader{bytes.NewReader(data), int(readSize) + 1})
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil
		}
		if !slices.EqualFunc(actual, expected, bytes.Equal) || !errors.Is(err, expectedErr) {
			t.Fatalf("got %d frames and %v, expected %d and %v", len(actual), err, len(expected), expectedErr)
		}
	})
}

// A corrupt length must be reported as such, and not leave the reader waiting
// for more bytes, which would end in io.EOF here.
func TestFrameReader_DetectsEveryBitFlipInHeaderAndHead(t *testing.T) {
	first, head := encodeFrame(0, []byte("first"), nil), newRandomBytes(24)
	for _, bodyLength := range []int{0, 100, 2 * copyLimit} {
		stream := slices.Concat(first, encodeFrame(0, head, newRandomBytes(bodyLength)), first)
		for bit := range 8 * (frameHeaderSize + len(head)) {
			// Short reads send the largest frame through readLargeFrame.
			frames, err := readAllFrames(shortReader{bytes.NewReader(flipBit(stream, 8*len(first)+bit)), copyLimit})
			if len(frames) != 1 || !errors.Is(err, ErrChecksum) {
				t.Fatalf("body of %d bytes, bit %d flipped: %d frames and %v, expected 1 and ErrChecksum", bodyLength, bit, len(frames), err)
			}
		}
	}
}

// corruptingNetwork flips one bit of what a dialer writes after flipAt is set.
type corruptingNetwork struct {
	*transport.Memory
	flipAt *atomic.Int64 // a bit index, or -1
}

type corruptingConn struct {
	net.Conn
	flipAt *atomic.Int64
}

func (n corruptingNetwork) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	conn, err := n.Memory.Dial(ctx, from, to)
	return corruptingConn{conn, n.flipAt}, err
}

func (c corruptingConn) Write(b []byte) (int, error) {
	if bit := c.flipAt.Swap(-1); bit >= 0 {
		b = flipBit(b, int(bit))
	}
	return c.Conn.Write(b)
}

func TestLink_CorruptFrameOnlyClosesLink(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		network := corruptingNetwork{w.Memory, new(atomic.Int64)}
		network.flipAt.Store(-1)
		cfg := w.newConfig(2, 1)
		cfg.Network, cfg.DialOnly = network, true
		receiver, sender := w.startNode(1), startNode(t, cfg)
		head := []byte("head")
		for bit := range 8 * (frameHeaderSize + len(head)) {
			link := sender.waitForLink(1)
			network.flipAt.Store(int64(bit))
			link.Queue(head, nil)
			link.Flush()
			time.Sleep(time.Second)
			receiver.mu.Lock()
			if len(receiver.frames) > 0 || len(receiver.disconnects) != bit+1 || !errors.Is(receiver.disconnects[bit], ErrChecksum) {
				t.Errorf("bit %d flipped: received %q, and links ended with %v", bit, receiver.frames, receiver.disconnects[min(bit, len(receiver.disconnects)):])
			}
			receiver.mu.Unlock()
		}
		assertFrameArrives(sender, receiver)
	})
}

var sampleHello = hello{
	helloIdentity: helloIdentity{from: 1, to: 2, incarnation: 1 << 63, minVersion: 2, maxVersion: 3, addr: "[::1]:7001"},
	application:   "bank", timeout: time.Second, leaf: true,
}

// wrapHelloFields adds a valid header and checksum, which a fuzzer would not find.
func wrapHelloFields(fields []byte) []byte {
	message := binary.BigEndian.AppendUint16(append([]byte(magic), helloFormat), uint16(len(fields)))
	message = append(message, fields...)
	return binary.BigEndian.AppendUint32(message, crc32.Checksum(message, castagnoli))
}

// hugeAddressFields declares an address of 2 GiB.
const hugeAddressFields = "\x01\x02\x03\x01\x01\xc2\xc6\x7f\xff\xff\xff"

func FuzzHello(f *testing.F) {
	for _, h := range []hello{
		sampleHello,
		{helloIdentity: helloIdentity{from: 1, gossip: true, addr: "\x1b[2J"}},
		{rejection: rejection{rejectDuplicateID, peerAddress{1, "a:1"}}},
	} {
		var message bytes.Buffer
		_ = writeHello(&message, h)
		f.Add(message.Bytes()[helloHeaderSize : message.Len()-helloChecksumSize])
	}
	for _, data := range []string{"GET / HTTP/1.1\r\n\r\n", magic + "\x02\xff\xff", hugeAddressFields, version1Hello} {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, message := range [][]byte{data, wrapHelloFields(data)} {
			h, err := readHello(bytes.NewReader(message))
			if err == nil {
				var encoded bytes.Buffer
				_ = writeHello(&encoded, h)
				if again, err := readHello(&encoded); again != h || err != nil {
					t.Fatalf("%+v was decoded as %+v, %v", h, again, err)
				}
				err = h.rejection.toError(sampleHello, h)
			}
			if !isPrintable(h.addr) || err != nil && !isPrintable(err.Error()) {
				t.Fatalf("control characters in address %q or error %q", h.addr, err)
			}
		}
	})
}

func TestDecode_DeclaredLengthAllocatesWithinLimit(t *testing.T) {
	header := make([]byte, frameHeaderSize)
	binary.BigEndian.PutUint32(header[lengthOffset:], MaxFrame+1)
	binary.BigEndian.PutUint32(header[complementOffset:], ^uint32(MaxFrame+1))
	for name, read := range map[string]func(){
		"frame": func() { _, _ = readAllFrames(bytes.NewReader(header)) },
		"hello": func() { _, _ = readHello(bytes.NewReader(wrapHelloFields([]byte(hugeAddressFields)))) },
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		read()
		runtime.ReadMemStats(&after)
		if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
			t.Errorf("%s: allocated %d bytes", name, n)
		}
	}
}
