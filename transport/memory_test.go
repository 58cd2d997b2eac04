package transport_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/transport"
)

// connection is a connection from "a:1" to "b:1", in fake time.
type connection struct {
	*transport.Memory
	listener net.Listener
	a, b     net.Conn
}

func runInFakeTime(t *testing.T, run func(*testing.T, connection)) {
	synctest.Test(t, func(t *testing.T) {
		l := connection{Memory: transport.NewMemory()}
		var err error
		if l.listener, err = l.Listen("b:1"); err != nil {
			t.Fatal(err)
		}
		if l.a, err = l.Dial(t.Context(), "a:1", "b:1"); err != nil {
			t.Fatal(err)
		}
		l.b, _ = l.listener.Accept()
		run(t, l)
	})
}

// assertReads checks what arrives at conn within a second.
func assertReads(t *testing.T, conn net.Conn, expected string) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	if actual, err := io.ReadAll(conn); string(actual) != expected || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read %q, %v; expected %q and then a timeout", actual, err, expected)
	}
}

func writeString(conn net.Conn, text string) { _, _ = io.WriteString(conn, text) }

func TestMemory_ShapeLimitsRateAndKeepsOrder(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, l connection) {
		l.Shape("a:1", "b:1", transport.Link{Delay: time.Second, Jitter: 200 * time.Millisecond, BytesPerSecond: 1 << 20})
		data := make([]byte, 6<<20) // more than the window
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		go func() {
			_, _ = l.a.Write(data)
			_ = l.a.Close()
		}()
		start := time.Now()
		first := make([]byte, len(data))
		n, _ := l.b.Read(first)
		if elapsed := time.Since(start); elapsed < time.Second || elapsed > 1210*time.Millisecond || n > 256<<10 {
			t.Errorf("the first %d bytes took %v", n, elapsed)
		}
		rest, err := io.ReadAll(l.b)
		if err != nil || !bytes.Equal(append(first[:n], rest...), data) {
			t.Errorf("the bytes differ (%v)", err)
		}
		if elapsed := time.Since(start); elapsed < 7*time.Second || elapsed > 7200*time.Millisecond {
			t.Errorf("took %v, expected 7 s and the jitter", elapsed)
		}
	})
}

func TestMemory_DelayKeepsOrder(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, l connection) {
		l.SetDelay(1500 * time.Millisecond)
		writeString(l.a, "slow ")
		l.SetDelay(0)
		writeString(l.a, "fast")
		assertReads(t, l.b, "")
		assertReads(t, l.b, "slow fast")
	})
}

func TestMemory_CutStallsWithoutLoss(t *testing.T) {
	for name, c := range map[string]struct {
		cut  func(connection)
		back string
	}{
		"cut":     {func(l connection) { l.Cut("b:1", "a:1") }, ""},
		"one way": {func(l connection) { l.CutOneWay("a:1", "b:1") }, "back"},
		"isolate": {func(l connection) { l.Isolate("a:1") }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			runInFakeTime(t, func(t *testing.T, l connection) {
				writeString(l.a, "before")
				c.cut(l)
				writeString(l.a, "during")
				writeString(l.b, "back")
				assertReads(t, l.a, c.back)
				_ = l.a.Close()
				assertReads(t, l.b, "before")
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				if _, err := l.Dial(ctx, "a:1", "b:1"); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("dial across a cut: %v", err)
				}
				time.AfterFunc(time.Minute, l.Heal)
				if _, err := l.Dial(t.Context(), "a:1", "b:1"); err != nil {
					t.Errorf("dial that waits for Heal: %v", err)
				}
				_ = l.b.SetDeadline(time.Time{})
				if actual, err := io.ReadAll(l.b); string(actual) != "during" || err != nil {
					t.Errorf("after Heal: %q, %v", actual, err)
				}
			})
		})
	}
}

func TestMemory_WriteBlocksAtFullWindow(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, l connection) {
		data := make([]byte, 5<<20)
		_ = l.a.SetWriteDeadline(time.Now().Add(time.Second))
		if n, err := l.a.Write(data); n == len(data) || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("wrote %d, %v", n, err)
		}
		_ = l.a.SetWriteDeadline(time.Time{})
		time.AfterFunc(time.Second, func() { _ = l.b.Close() })
		if _, err := l.a.Write(data); err == nil {
			t.Error("wrote to a closed peer")
		}
		if _, err := l.b.Read(data); !errors.Is(err, net.ErrClosed) {
			t.Errorf("read after Close: %v", err)
		}
	})
}

func TestMemory_CrashResetsConnections(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, l connection) {
		_, _ = l.Listen("a:1")
		writeString(l.b, "lost")
		l.Crash("b:1")
		if actual, err := io.ReadAll(l.a); len(actual) > 0 || err == nil {
			t.Errorf("read %q, %v from a crashed peer", actual, err)
		}
		if _, err := l.listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("accept: %v", err)
		}
		assertDialsSucceed := func(expected bool) {
			t.Helper()
			_, to := l.Dial(t.Context(), "a:1", "b:1")
			_, from := l.Dial(t.Context(), "b:1", "a:1")
			if (to == nil) != expected || (from == nil) != expected {
				t.Errorf("dial to: %v; dial from: %v", to, from)
			}
		}
		assertDialsSucceed(false)
		_, _ = l.Listen("b:1")
		_ = l.listener.Close() // must not close the new listener
		assertDialsSucceed(true)
	})
}

func TestMemory_ListenAssignsDistinctPorts(t *testing.T) {
	m := transport.NewMemory()
	first, _ := m.Listen("a:0")
	second, _ := m.Listen("a:0")
	if first.Addr() == second.Addr() {
		t.Errorf("both are at %v", first.Addr())
	}
	if _, err := m.Listen(first.Addr().String()); err == nil {
		t.Error("listened twice on one address")
	}
}
