package driver

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/testutil"
)

var errStopped = errors.New("stopped by the test")

// stubHost has the methods of Host and Metrics that the batcher calls.
type stubHost struct {
	Host
	Metrics
	now time.Duration
}

func (h *stubHost) Now() time.Duration           { return h.now }
func (h *stubHost) Wake(Worker)                  {}
func (h *stubHost) ObserveLatency(time.Duration) {}

// newBatcherDriver returns a driver that has only its batcher.
func newBatcherDriver(limitBytes uint64) (*Driver, *stubHost) {
	host := new(stubHost)
	d := &Driver{cfg: Config{Engine: engine.Config{WindowBytes: limitBytes}, Metrics: host}, host: host, stopped: make(chan struct{})}
	d.batcher.init(d)
	return d, host
}

func sendMessage(t *testing.T, d *Driver, payload string) Queued {
	t.Helper()
	queued, err := d.Send([]byte(payload))
	testutil.RequireNoError(t, err)
	return queued
}

// takeBatches returns the payloads of each batch that may be proposed.
func takeBatches(d *Driver, inFlight int) (batches [][]string) {
	for {
		proposal, ok := d.batcher.takeNext(inFlight)
		if !ok {
			return batches
		}
		var payloads []string
		for payload, rest := []byte(nil), proposal.Body; len(rest) > 0; {
			payload, rest = history.NextMessage(rest)
			payloads = append(payloads, string(payload))
		}
		batches = append(batches, payloads)
	}
}

func TestBatcher_KeepsOrderAcrossBatches(t *testing.T) {
	d, _ := newBatcherDriver(1 << 20)
	sendMessage(t, d, "a")
	testutil.AssertEqual(t, "offset", sendMessage(t, d, "b").Offset, 1)
	_, err := d.SendEntry(engine.Proposal{MessageCount: 1, Body: history.AppendMessage(nil, []byte("c"))})
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "offset in a new batch", sendMessage(t, d, "d").Offset, 0)
	testutil.AssertEqual(t, "batches", takeBatches(d, 0), "[[a b] [c] [d]]")
}

func TestBatcher_InFlightLimitFollowsRoundTrip(t *testing.T) {
	for roundTrip, limit := range map[time.Duration]int{time.Microsecond: minInFlight, 5 * time.Millisecond: 10, time.Second: maxInFlight} {
		d, host := newBatcherDriver(1 << 20)
		first := sendMessage(t, d, "a")
		takeBatches(d, 0)
		host.now += roundTrip
		first.Batch.Complete(history.Outcome{})
		sendMessage(t, d, "b")
		testutil.AssertEqual(t, "batches at the limit", takeBatches(d, limit), "[]")
		sendMessage(t, d, "c")
		testutil.AssertEqual(t, "batches below the limit", takeBatches(d, limit-1), "[[b c]]")
	}
}

func TestBatcher_FullQueueSignalsCapacity(t *testing.T) {
	d, _ := newBatcherDriver(1000)
	large := sendMessage(t, d, strings.Repeat("x", 5000))
	refused := sendMessage(t, d, "a")
	if large.Batch == nil || refused.Batch != nil {
		t.Fatalf("queued %+v and %+v, expected only the first to have a batch", large, refused)
	}
	takeBatches(d, 0)
	large.Batch.Complete(history.Outcome{})
	select {
	case <-refused.Room:
	default:
		t.Error("Room is open, expected it to close when the batch completes")
	}
	queuedBytes, _ := d.SendQueue()
	testutil.AssertEqual(t, "queued bytes", queuedBytes, 0)
}

func TestBatcher_StopDistinguishesUnknownFromNotSent(t *testing.T) {
	d, _ := newBatcherDriver(1 << 20)
	proposed := sendMessage(t, d, "a").Batch
	takeBatches(d, 0)
	unproposed := sendMessage(t, d, "b").Batch
	d.Stop(errStopped)
	proposed.Complete(history.Outcome{}) // a late completion changes nothing

	_, err := proposed.Outcome()
	testutil.AssertErrorIs(t, err, ErrOutcomeUnknown, errStopped)
	_, err = unproposed.Outcome()
	testutil.AssertErrorIs(t, err, ErrNotSent, errStopped)
	_, err = d.Send(nil)
	testutil.AssertErrorIs(t, err, ErrNotSent, errStopped)
}
