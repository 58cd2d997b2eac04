package workload

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// fakeNode passes each message to fault once for each state.
type fakeNode struct {
	mu     sync.Mutex
	states []*State
	fault  func(node int, state *State, payload []byte)
	// Only one goroutine may pipeline.
	inFlight, maxInFlight int
}

func (f *fakeNode) Call(payload []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for node, state := range f.states {
		f.fault(node, state, payload)
	}
	return nil
}

func (f *fakeNode) Send(payload []byte) (struct{}, error) {
	f.inFlight++
	f.maxInFlight = max(f.maxInFlight, f.inFlight)
	return struct{}{}, f.Call(payload)
}

func (f *fakeNode) Wait(struct{}) error {
	f.inFlight--
	return nil
}

func applyCorrectly(_ int, state *State, payload []byte) { state.Apply(payload) }

// runFake ends at growthLimit, after some hundreds of messages.
func runFake(f *fakeNode, mode Mode) (Result, error) {
	job := Job{Mode: mode, Nodes: 3, Size: 1 << 20, InFlight: 8, Duration: time.Hour}
	return Run(job, Growing, func(g *Group) ([]Node[struct{}], error) {
		f.states = g.States
		return []Node[struct{}]{f, f, f}, nil
	})
}

func TestRun_RespectsInFlightAndGrowthLimits(t *testing.T) {
	for _, mode := range []Mode{Pipelined, Callers, Latency} {
		f := &fakeNode{fault: applyCorrectly}
		result, err := runFake(f, mode)
		if err != nil {
			t.Fatal(mode, err)
		}
		if applied := f.states[0].Count; result.Messages == 0 || result.Messages >= applied || applied<<20 > growthLimit+2<<20 {
			t.Errorf("%s measured %d messages of %d", mode, result.Messages, applied)
		}
		if f.inFlight != 0 || mode == Pipelined && f.maxInFlight != 8 {
			t.Errorf("%s had %d in flight, and ended with %d", mode, f.maxInFlight, f.inFlight)
		}
	}
}

func TestRun_DetectsIncorrectReplication(t *testing.T) {
	faultyID := FirstID(0, 2, 0) + 5
	var held []byte
	for name, test := range map[string]struct {
		fault    func(node int, state *State, payload []byte)
		expected error
	}{
		"two swapped at one node": {func(node int, state *State, payload []byte) {
			if node == 2 && IDOf(payload) == faultyID {
				held = bytes.Clone(payload)
				return
			}
			state.Apply(payload)
			if node == 2 && IDOf(payload) == faultyID+1 {
				state.Apply(held)
			}
		}, ErrReplicasDiffer},
		"one truncated at one node": {func(node int, state *State, payload []byte) {
			if node == 1 && IDOf(payload) == faultyID {
				payload = payload[:len(payload)-1]
			}
			state.Apply(payload)
		}, ErrReplicasDiffer},
		"one lost everywhere": {func(_ int, state *State, payload []byte) {
			if IDOf(payload) != faultyID {
				state.Apply(payload)
			}
		}, ErrMessageCount},
		"one duplicated everywhere": {func(_ int, state *State, payload []byte) {
			state.Apply(payload)
			if IDOf(payload) == faultyID {
				state.Apply(payload)
			}
		}, ErrMessageCount},
	} {
		if _, err := runFake(&fakeNode{fault: test.fault}, Pipelined); !errors.Is(err, test.expected) {
			t.Errorf("%s: error is %v, expected %v", name, err, test.expected)
		}
	}
}

func connectPair(t *testing.T, delay time.Duration) (network *Network, dialed, accepted net.Conn) {
	network, err := NewNetwork(2, delay)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { network.Kill(0); network.Kill(1) })
	listener, err := network.Listen(0, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if dialed, err = network.Dial(t.Context(), 1, listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if accepted, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	return network, dialed, accepted
}

func TestNetwork_DelaysBothDirections(t *testing.T) {
	const delay = 20 * time.Millisecond
	_, dialed, accepted := connectPair(t, delay)
	go func() {
		_, _ = io.CopyN(accepted, accepted, 4)
		accepted.Close()
	}()
	start := time.Now()
	_, _ = dialed.Write([]byte("ping"))
	echo, err := io.ReadAll(dialed)
	if elapsed := time.Since(start); err != nil || string(echo) != "ping" || elapsed < 2*delay {
		t.Errorf("read %q and %v after %v", echo, err, elapsed)
	}
}

func TestNetwork_KillClosesSockets(t *testing.T) {
	network, dialed, _ := connectPair(t, 0)
	survivor, err := network.Listen(1, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	network.Kill(0)
	if _, err := dialed.Read(make([]byte, 1)); err == nil {
		t.Error("its connection is still open")
	}
	if _, err := network.Dial(t.Context(), 0, survivor.Addr().String()); err == nil {
		t.Error("it can still dial")
	}
}
