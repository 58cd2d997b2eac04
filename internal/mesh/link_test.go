package mesh

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tomcast/tomcast/transport"
)

var securityModes = map[string]Config{"plain": {}, "tls": {Secret: []byte(secret)}}

func newRandomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestLink_KeepsOrderAtEverySize(t *testing.T) {
	data := newRandomBytes(MaxFrame)
	sizes := []int{0, 1, 100, copyLimit - 1, copyLimit, copyLimit + 1, inlineLimit, readBufferSize - frameHeaderSize, readBufferSize, 300 << 10}
	for name, cfg := range securityModes {
		t.Run(name, func(t *testing.T) {
			a, b := startPair(t, cfg)
			l, random := a.waitForLink(2), rand.New(rand.NewPCG(1, 2))
			var expected [][]byte
			for i := range 300 {
				frame := data[i:][:sizes[random.IntN(len(sizes))]]
				split := random.IntN(len(frame)+1) * random.IntN(2)
				head := bytes.Clone(frame[:split])
				l.Queue(head, frame[split:])
				clear(head)
				if expected = append(expected, frame); random.IntN(2) == 0 {
					l.Flush()
				}
			}
			l.Queue(data[:9], data[9:])
			l.Flush()
			expected = append(expected, data)
			for i, actual := range b.takeFrames(len(expected)) {
				if !bytes.Equal(actual, expected[i]) || cap(actual) != len(actual) {
					t.Fatalf("frame %d differs: %d bytes, capacity %d, expected %d", i, len(actual), cap(actual), len(expected[i]))
				}
			}
		})
	}
}

// With the reader stopped the socket fills, so an inline write is cut short and
// the writer has to take over in mid-frame.
func TestLink_FullSocketDoesNotBlockSenders(t *testing.T) {
	const senders, each = 4, 1000
	a, b := startPair(t, Config{})
	l, body := a.waitForLink(2), newRandomBytes(3001)
	var wg sync.WaitGroup
	b.mu.Lock()
	for s := range senders {
		wg.Go(func() {
			for i := range each {
				l.Queue(binary.BigEndian.AppendUint16([]byte{byte(s)}, uint16(i)), body)
				l.Flush()
			}
		})
	}
	wg.Wait()
	b.mu.Unlock()
	var next [senders]uint16
	for _, f := range b.takeFrames(senders * each) {
		if !bytes.Equal(f[3:], body) || binary.BigEndian.Uint16(f[1:]) != next[f[0]] {
			t.Fatalf("sender %d: frame %d is wrong", f[0], next[f[0]])
		}
		next[f[0]]++
	}
}

func TestLink_BytesReadRisesWithinFrame(t *testing.T) {
	for _, cfg := range securityModes {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			cfg.Network = w.Memory
			a, b := startPair(t, cfg)
			w.Shape(a.Addr(), b.Addr(), transport.Link{BytesPerSecond: 20_000})
			out, in := a.waitForLink(2), b.waitForLink(1)
			out.Queue(nil, newRandomBytes(50_000))
			out.Flush()
			for range 20 {
				before := in.BytesRead()
				time.Sleep(100 * time.Millisecond) // far less than a TLS record takes
				if in.BytesRead() == before {
					t.Fatal("BytesRead did not increase")
				}
			}
			b.takeFrames(1)
		})
	}
}

func TestLink_ClosesAtLimits(t *testing.T) {
	body := make([]byte, MaxFrame)
	for expected, send := range map[error]func(*Link){
		errFrameTooLong: func(l *Link) { l.Queue([]byte{0}, body) },
		ErrBacklog: func(l *Link) {
			for range MaxQueued/MaxFrame + 1 {
				l.Queue(nil, body)
				l.Flush()
			}
		},
	} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			a, b := startPair(t, Config{Network: w.Memory})
			w.Cut(a.Addr(), b.Addr())
			send(a.waitForLink(2))
			a.waitForDisconnect(expected)
		})
	}
}

func TestClose_SendsQueuedFrames(t *testing.T) {
	for _, cfg := range securityModes {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			w.SetDelay(100 * time.Millisecond)
			cfg.Network = w.Memory
			a, b := startPair(t, cfg)
			a.waitForLink(2).Queue(nil, newRandomBytes(100_000))
			_ = a.Close()
			b.takeFrames(1)
		})
	}
}

func TestSendBatch_DoesNotAllocate(t *testing.T) {
	var b sendBatch
	head, small, large := newRandomBytes(20), newRandomBytes(100), newRandomBytes(100_000)
	pieces := b.appendTo(nil)
	if n := testing.AllocsPerRun(100, func() {
		b.addFrame(0, head, small)
		b.addFrame(0, head, large)
		pieces = b.appendTo(pieces[:0])
		b.reset()
	}); n != 0 || &pieces[1][0] != &large[0] {
		t.Errorf("%v allocations, or the large body was copied", n)
	}
}

// startBenchmarkPair returns a link to a peer that passes frames to far. What comes back
// goes to near.
func startBenchmarkPair(b *testing.B, cfg Config, near, far func(*Link, [][]byte)) *Link {
	links := make(chan *Link, 8)
	cfg.ID, cfg.Listen = 1, "127.0.0.1:0"
	m := startWithHandler(b, cfg, handlerFuncs{func(*Link) {}, far})
	cfg.ID, cfg.Peers = 2, addressMap{1: m.Addr()}
	startWithHandler(b, cfg, handlerFuncs{func(l *Link) { links <- l }, near})
	b.ReportAllocs()
	return <-links
}

func BenchmarkRoundTrip(b *testing.B) {
	for name, cfg := range securityModes {
		b.Run(name, func(b *testing.B) {
			back, head := make(chan struct{}, 1), newRandomBytes(128)
			l := startBenchmarkPair(b, cfg, func(*Link, [][]byte) { back <- struct{}{} }, func(l *Link, f [][]byte) {
				l.Queue(f[0], nil)
				l.Flush()
			})
			for b.Loop() {
				l.Queue(head, nil)
				l.Flush()
				<-back
			}
		})
	}
}

// BenchmarkStream sends bursts of 256 KiB, as one frame or as many.
func BenchmarkStream(b *testing.B) {
	const burst = 256 << 10
	for size, body := range map[string][]byte{"128B": newRandomBytes(128), "256KiB": newRandomBytes(burst)} {
		for name, cfg := range securityModes {
			b.Run(size+"/"+name, func(b *testing.B) {
				window, receivedBytes := make(chan struct{}, 4), 0
				l := startBenchmarkPair(b, cfg, nil, func(_ *Link, frames [][]byte) {
					for receivedBytes += len(frames) * len(body); receivedBytes >= burst; receivedBytes -= burst {
						<-window
					}
				})
				b.SetBytes(burst)
				for b.Loop() {
					window <- struct{}{}
					for range burst / len(body) {
						l.Queue(nil, body)
					}
					l.Flush()
				}
			})
		}
	}
}
