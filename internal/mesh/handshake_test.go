package mesh

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestHandshake_RejectsDuplicateID(t *testing.T) {
	for _, id := range []clock.ProcessID{1, 3} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			other, first := w.startNode(2, id), w.startNode(id, 2)
			waitForFullMesh(other, first)
			cfg := w.newConfig(id, 2)
			cfg.Listen = "duplicate:1"
			duplicate := startNode(t, cfg)
			testutil.AssertContains(t, duplicate.waitForPeerError(ErrDuplicateID), first.Addr())
			time.Sleep(time.Minute)
			other.assertConnectCount(1)
			duplicate.assertConnectCount(0)
			_ = first.Close()
			waitForFullMesh(other, duplicate)
		})
	}
}

func TestHandshake_RejectsWrongPeer(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		other := w.startNode(1)
		cfg := w.newConfig(2)
		cfg.Peers[3] = other.Addr()
		testutil.AssertContains(t, startNode(t, cfg).waitForPeerError(ErrWrongPeer), "expected process 3 and reached process 1")
		cfg = w.newConfig(4)
		cfg.Peers[5] = formatNodeAddress(4)
		testutil.AssertContains(t, startNode(t, cfg).waitForPeerError(ErrWrongPeer), "reached process 4")
		other.assertConnectCount(0)
	})
}

func TestHandshake_NegotiatesVersion(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		startWithVersions := func(id clock.ProcessID, low, high uint8) *node {
			cfg := w.newConfig(id, 1)
			cfg.MinVersion, cfg.MaxVersion = low, high
			return startNode(t, cfg)
		}
		a, b := startWithVersions(1, 1, 3), startWithVersions(2, 2, 5)
		if v, u := a.waitForLink(2).Version(), b.waitForLink(1).Version(); v != 3 || u != 3 {
			t.Errorf("versions %d and %d, expected 3", v, u)
		}
		testutil.AssertContains(t, startWithVersions(3, 4, 6).waitForPeerError(ErrVersion), "process 3 supports versions 4 to 6 and process 1 supports 1 to 3")
	})
}

func TestHandshake_ExchangesTimeouts(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		cfg := w.newConfig(1)
		cfg.Timeout = 10 * time.Second
		a, b := startNode(t, cfg), w.startNode(2, 1)
		if actual := a.waitForLink(2).PeerTimeout(); actual != 500*time.Millisecond {
			t.Errorf("process 2 has timeout %v, expected the default", actual)
		}
		if actual := b.waitForLink(1).PeerTimeout(); actual != cfg.Timeout {
			t.Errorf("process 1 has timeout %v, expected %v", actual, cfg.Timeout)
		}
	})
}

// What a node of wire version 1 sends: process 2, at n2:1, when it dials process
// 1, and when it is dialed with a format that it does not know.
const (
	version1Hello     = "TOMC\x01\x00\x11\x02\x01\x07\x01\x01\xc2\xc4\x04n2:1\x00\xc4\x00\xc4\x00"
	version1Rejection = "TOMC\x01\x00\x0d\x00\x00\x00\x00\x00\xc2\xc4\x00\x03\xc4\x00\xc4\x00"
)

func TestHandshake_ReportsVersion1Peer(t *testing.T) {
	for name, configured := range map[string][]clock.ProcessID{"configured": {2}, "dials in": nil} {
		t.Run(name, func(t *testing.T) {
			runInFakeTime(t, func(t *testing.T, w testNetwork) {
				listener, _ := w.Listen(formatNodeAddress(2))
				defer listener.Close()
				go func() {
					for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
						_, _ = io.WriteString(conn, version1Rejection)
						drainUntilClosed(conn)
						_ = conn.Close()
					}
				}()
				core, logs := observer.New(zap.WarnLevel)
				cfg := w.newConfig(1, configured...)
				cfg.Logger = zap.New(core)
				n := startNode(t, cfg)

				conn, _ := w.Dial(t.Context(), formatNodeAddress(2), n.Addr())
				_, _ = io.WriteString(conn, version1Hello)
				if reply, err := readHello(conn); err != nil || reply.rejection.reason != rejectVersion {
					t.Errorf("the reply is %+v, %v", reply, err)
				}
				_ = conn.Close()

				testutil.AssertContains(t, n.waitForPeerError(errVersion1), "stop every node, upgrade them all")
				time.Sleep(time.Minute)
				warnings := logs.All()
				if len(warnings) != 1 || !strings.Contains(warnings[0].ContextMap()["error"].(string), errVersion1.Error()) {
					t.Errorf("logged %v, expected one warning about version 1", warnings)
				}
				n.assertConnectCount(0)
			})
		})
	}
}

func TestHello_EveryBitFlipIsDetected(t *testing.T) {
	var message bytes.Buffer
	_ = writeHello(&message, sampleHello)
	for bit := range 8 * message.Len() {
		h, err := readHello(bytes.NewReader(flipBit(message.Bytes(), bit)))
		if err == nil || errors.Is(err, ErrVersion) {
			t.Errorf("with bit %d flipped, read %+v, %v", bit, h, err)
		}
	}
}
