package statemachine

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// counter records its views. A command's MinVersion is also the amount to add.
type counter struct {
	Total  uint32
	Epochs []uint64
}

type increment uint32

func (i increment) MinVersion() uint32 { return uint32(i) }

func (c *counter) Apply(i increment) uint32 {
	c.Total += uint32(i)
	return c.Total
}

func (c *counter) ApplyView(view tomcast.View) { c.Epochs = append(c.Epochs, view.Epoch) }

func TestOnView_AppliesEachViewOnceAcrossRestores(t *testing.T) {
	views := []tomcast.View{
		{Epoch: 1},
		{Epoch: 2, Members: []clock.ProcessID{1, 2}},
		{Epoch: 2, Members: []clock.ProcessID{1, 3}}, // possible in a format 1 log
		{Epoch: 3},
	}
	for snapshotPosition := range len(views) + 1 {
		original := newFixture(t, new(counter))
		for _, view := range views[:snapshotPosition] {
			original.OnView(view)
		}
		restored := newFixture(t, new(counter))
		restored.restoreFrom(original.takeSnapshot())
		for _, view := range views[max(snapshotPosition-1, 0):] { // the node repeats the snapshot's view
			restored.OnView(view)
		}
		testutil.AssertEqual(t, "the applied epochs", restored.state.Epochs, "[1 2 2 3]")
	}
}

func TestDeliver_RejectsCommandAboveViewVersion(t *testing.T) {
	f := newFixture(t, new(counter))
	f.OnView(tomcast.View{Epoch: 1})
	_, err := f.submit(1)
	testutil.AssertErrorIs(t, err, ErrVersion, tomcast.ErrNotSent)
	_, err = f.submitKeyed(1)
	testutil.AssertErrorIs(t, err, ErrVersion, tomcast.ErrNotSent)

	f.OnView(tomcast.View{Epoch: 2, AppVersion: 1})
	total, err := f.submit(1)
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the total", total, 1)
}

func TestDeliver_FailsOnUndecodableCommand(t *testing.T) {
	f := newFixture(t, new(counter))
	f.OnView(tomcast.View{Epoch: 1, AppVersion: 2})
	tooNew, err := f.EncodeCommand(2, NoCall)
	testutil.RequireNoError(t, err)
	for _, payload := range [][]byte{nil, []byte("a message of a bare node"), commandHeader{}.appendTo(nil), tooNew.Payload} {
		testutil.AssertErrorIs(t, f.Deliver(tomcast.Message{Payload: payload}), ErrUndecodable)
	}
	testutil.AssertEqual(t, "the total", f.state.Total, 0)
}

func TestCall_SurvivesRestoresUntilItsSendIsComplete(t *testing.T) {
	f := newHolder(t, 7)
	var queued, skipped Call[int]
	queuedID := f.OpenCall(&queued, fakeSend(false))
	f.OpenCall(&skipped, fakeSend(true))
	for range 3 {
		f.restoreFrom(f.takeSnapshot())
	}
	testutil.AssertEqual(t, "the number of registered calls", len(f.calls.byID), 1)
	_, err := skipped.Result()
	testutil.AssertErrorIs(t, err, tomcast.ErrResultUnavailable)

	f.deliverCommand(8, queuedID)
	result, err := queued.Result()
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the result", result, 7)
}

func TestKeyedResult_UnencodableOneSurvivesRestore(t *testing.T) {
	original := newHolder(t, price{amount: 1, currency: "EUR"})
	original.deliverCommand(price{amount: 2}, NoCall)
	original.deliverCommand(price{amount: 3}, NoCall)
	restored := newHolder(t, price{})
	restored.restoreFrom(original.takeSnapshot())

	_, err := restored.KeyedResult(1)
	testutil.AssertErrorIs(t, err, tomcast.ErrResultUnavailable, ErrType)
	result, err := restored.KeyedResult(2)
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the second result", result.amount, 2)
}

func TestSnapshot_DigestNeedsNoWriteAndIgnoresLaterCommands(t *testing.T) {
	f := newHolder(t, []int{1})
	snapshot := f.takeSnapshot()
	digest := snapshot.Digest()
	f.deliverCommand([]int{2}, NoCall)
	testutil.RequireNoError(t, snapshot.Write(io.Discard))
	testutil.AssertEqual(t, "DigestWithoutWrite", snapshot.DigestWithoutWrite, true)
	testutil.AssertEqual(t, "the digest after Write", snapshot.Digest(), digest)
	if f.takeSnapshot().Digest() == digest {
		t.Error("the digest did not change with the state")
	}
}

// customState is a state with its own snapshot methods.
type customState struct{ holder[int] }

func (*customState) Restore(io.Reader) error { return nil }

func (*customState) Snapshot() (tomcast.Snapshot, error) {
	return tomcast.Snapshot{Write: func(io.Writer) error { return nil }, Schema: 42}, nil
}

func TestSnapshot_PassesCustomSchemaThrough(t *testing.T) {
	snapshot := newFixture(t, new(customState)).takeSnapshot()
	testutil.AssertEqual(t, "Schema", snapshot.Schema, 42)
	testutil.AssertEqual(t, "DigestWithoutWrite", snapshot.DigestWithoutWrite, false)
}

func TestRestore_RefusesUnrecognizedSnapshot(t *testing.T) {
	for _, encoded := range []string{"", "another application's", "\x00\x00\x00\x04\x02\x00\x00\x90"} {
		testutil.AssertErrorIs(t, newHolder(t, 0).Restore(strings.NewReader(encoded)), ErrUndecodable)
	}
}

func TestRestore_FailureMakesStateUnreadable(t *testing.T) {
	var encoded bytes.Buffer
	testutil.RequireNoError(t, newHolder(t, "text").takeSnapshot().Write(&encoded))
	f := newHolder(t, 0)
	testutil.AssertErrorIs(t, f.Restore(&encoded), ErrUndecodable)
	_, err := f.State()
	testutil.AssertErrorIs(t, err, tomcast.ErrApplication)
}

// BenchmarkStateCheck times the capture and digest of a small state with a full window of keyed results.
func BenchmarkStateCheck(b *testing.B) {
	f := newHolder(b, map[string]int{"alice": 1, "bob": 2})
	addResults(&f.keyedResults, 1, tomcast.KeyWindow, []byte{1}, startTime, 0)
	b.ReportAllocs()
	for b.Loop() {
		f.takeSnapshot().Digest()
	}
}
