package statemachine

import (
	"bytes"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

const localID = 1

// fixture drives one machine as a node would.
type fixture[S, C, R any] struct {
	*Machine[S, C, R]
	t         testing.TB
	lastIndex uint64
}

func newFixture[S, C, R any, A Application[S, C, R]](t testing.TB, state A) *fixture[S, C, R] {
	t.Helper()
	machine, err := New[S, C, R](Config{ID: localID, AppVersion: 1}, state)
	testutil.RequireNoError(t, err)
	return &fixture[S, C, R]{Machine: machine, t: t}
}

// fakeSend is a [SendTracker] with a fixed answer.
type fakeSend bool

func (f fakeSend) IsComplete() bool { return bool(f) }

func (f *fixture[S, C, R]) deliverCommand(command C, callID uint64) {
	f.t.Helper()
	buffer, err := f.EncodeCommand(command, callID)
	testutil.RequireNoError(f.t, err)
	f.lastIndex++
	message := tomcast.Message{Index: f.lastIndex, Sender: localID, Payload: buffer.Payload, Keyed: callID == NoCall}
	testutil.RequireNoError(f.t, f.Deliver(message))
}

func (f *fixture[S, C, R]) submit(command C) (R, error) {
	f.t.Helper()
	call := new(Call[R])
	f.deliverCommand(command, f.OpenCall(call, fakeSend(false)))
	return call.Result()
}

func (f *fixture[S, C, R]) submitKeyed(command C) (R, error) {
	f.t.Helper()
	f.deliverCommand(command, NoCall)
	return f.KeyedResult(f.lastIndex)
}

func (f *fixture[S, C, R]) takeSnapshot() tomcast.Snapshot {
	f.t.Helper()
	snapshot, err := f.Snapshot()
	testutil.RequireNoError(f.t, err)
	return snapshot
}

func (f *fixture[S, C, R]) restoreFrom(snapshot tomcast.Snapshot) {
	f.t.Helper()
	var encoded bytes.Buffer
	testutil.RequireNoError(f.t, snapshot.Write(&encoded))
	testutil.RequireNoError(f.t, f.Restore(&encoded))
}

// holder is a state of any type. Its command replaces the value, and returns the previous one.
type holder[T any] struct{ Value T }

func (h *holder[T]) Apply(value T) (previous T) {
	previous = h.Value
	h.Value = value
	return previous
}

func newHolder[T any](t testing.TB, value T) *fixture[holder[T], T, T] {
	t.Helper()
	f := newFixture(t, new(holder[T]))
	f.state.Value = value
	return f
}

// restoreValue returns value after a snapshot and a restore, which must not change the digest.
func restoreValue[T any](t testing.TB, value T) T {
	t.Helper()
	snapshot := newHolder(t, value).takeSnapshot()
	restored := newFixture(t, new(holder[T]))
	restored.restoreFrom(snapshot)
	testutil.AssertEqual(t, "the digest after the restore", restored.takeSnapshot().Digest(), snapshot.Digest())
	return restored.state.Value
}

// forEachRole runs check on a new value that has passed through each of the encodings.
func forEachRole[T any](t *testing.T, newValue func() T, check func(*testing.T, T)) {
	var zero T
	t.Run("state", func(t *testing.T) { check(t, restoreValue(t, newValue())) })
	t.Run("command", func(t *testing.T) {
		f := newHolder(t, zero)
		f.deliverCommand(newValue(), NoCall)
		check(t, f.state.Value)
	})
	t.Run("result", func(t *testing.T) {
		result, err := newHolder(t, newValue()).submit(zero)
		testutil.RequireNoError(t, err)
		check(t, result)
	})
	t.Run("keyed result", func(t *testing.T) {
		result, err := newHolder(t, newValue()).submitKeyed(zero)
		testutil.RequireNoError(t, err)
		check(t, result)
	})
}

// assertRefused checks that value is refused in every role, with an error that contains names.
func assertRefused[T any](t *testing.T, value T, names ...string) {
	t.Helper()
	var zero T
	_, initialErr := New(Config{}, &holder[T]{Value: value})
	_, snapshotErr := newHolder(t, value).Snapshot()
	_, commandErr := newHolder(t, zero).EncodeCommand(value, NoCall)
	_, resultErr := newHolder(t, value).submit(zero)
	_, keyedErr := newHolder(t, value).submitKeyed(zero)
	for _, err := range []error{initialErr, snapshotErr, commandErr, resultErr, keyedErr} {
		testutil.AssertErrorIs(t, err, ErrType)
		testutil.AssertContains(t, err, names...)
	}
	testutil.AssertErrorIs(t, resultErr, tomcast.ErrResultUnavailable)
	testutil.AssertErrorIs(t, keyedErr, tomcast.ErrResultUnavailable)
}
