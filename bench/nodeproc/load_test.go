package nodeproc

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// stallingNode blocks every call that begins from stallStart until stallEnd.
type stallingNode struct{ stallStart, stallEnd time.Time }

func newStallingNode(start, end time.Duration) stallingNode {
	return stallingNode{time.Now().Add(start), time.Now().Add(end)}
}

func (n stallingNode) Read() error {
	if !time.Now().Before(n.stallStart) {
		time.Sleep(time.Until(n.stallEnd))
	}
	return nil
}

func (n stallingNode) Send([]byte) (struct{}, error) { return struct{}{}, n.Read() }
func (n stallingNode) Call([]byte) error             { return n.Read() }
func (stallingNode) Wait(struct{}) error             { return nil }
func (stallingNode) WaitReady(context.Context) error { return nil }

func TestRunSchedule_MeasuresFromScheduledTime(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		stallEnd  time.Duration
		latencies []time.Duration
		timedOut  uint64
	}{
		"stall":   {450 * ms, []time.Duration{0, 250 * ms, 150 * ms, 50 * ms, 0}, 0},
		"timeout": {time.Hour, []time.Duration{0, 500 * ms, 400 * ms, 300 * ms, 200 * ms}, 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLoad(newStallingNode(200*ms, test.stallEnd), Setup{PayloadBytes: 16})
			latencies, timedOut := l.runSchedule(Request{Rate: 10, WarmUp: 100 * ms, Duration: 500 * ms, CallTimeout: 100 * ms})
			if !slices.Equal(latencies, test.latencies) || timedOut != test.timedOut {
				t.Errorf("%s: latencies are %v with %d timeouts, expected %v with %d", name, latencies, timedOut, test.latencies, test.timedOut)
			}
			if err := l.stop(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestProbes_ReportLongestGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLoad(newStallingNode(100*time.Millisecond, 400*time.Millisecond), Setup{PayloadBytes: 16})
		l.startProbes()
		time.Sleep(time.Second)
		if err := l.stop(t.Context()); err != nil {
			t.Fatal(err)
		}
		const expected = 300*time.Millisecond + retryInterval
		for _, sample := range []ProbeSample{l.writeProbe.takeSample(), l.readProbe.takeSample()} {
			if sample.LongestGap != expected {
				t.Errorf("longest gap is %v, expected %v", sample.LongestGap, expected)
			}
		}
	})
}
