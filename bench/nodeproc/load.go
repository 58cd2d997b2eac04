package nodeproc

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/bench/workload"
)

// retryInterval separates two calls of a probe, and a failed pipeline from the next.
const retryInterval = time.Millisecond

// countingNode counts the messages that pass through it.
type countingNode[T any] struct {
	Node[T]
	sent, confirmed, failed atomic.Uint64
}

func (n *countingNode[T]) Send(payload []byte) (T, error) {
	n.sent.Add(1)
	pending, err := n.Node.Send(payload)
	if err != nil {
		n.failed.Add(1)
	}
	return pending, err
}

func (n *countingNode[T]) Wait(pending T) error { return n.countResult(n.Node.Wait(pending)) }

func (n *countingNode[T]) Call(payload []byte) error {
	n.sent.Add(1)
	return n.countResult(n.Node.Call(payload))
}

func (n *countingNode[T]) countResult(err error) error {
	if err != nil {
		n.failed.Add(1)
	} else {
		n.confirmed.Add(1)
	}
	return err
}

// load sends at one node. Each load begins after the previous one has drained,
// because a system's adapter may support only one sender and one waiter.
type load[T any] struct {
	node                  *countingNode[T]
	setup                 Setup
	stopRequested         *atomic.Bool  // of the latest load
	drained               chan struct{} // closed when the latest load has returned
	writeProbe, readProbe probe
}

func newLoad[T any](node Node[T], setup Setup) *load[T] {
	l := &load[T]{node: &countingNode[T]{Node: node}, setup: setup, stopRequested: new(atomic.Bool), drained: make(chan struct{})}
	close(l.drained)
	return l
}

func (l *load[T]) start(run func(stopRequested *atomic.Bool)) {
	previous := l.drained
	drained := make(chan struct{})
	stopRequested := new(atomic.Bool)
	l.stopRequested.Store(true)
	l.stopRequested = stopRequested
	l.drained = drained
	go func() {
		defer close(drained)
		<-previous
		run(stopRequested)
	}()
}

func (l *load[T]) stop(ctx context.Context) error {
	l.stopRequested.Store(true)
	return l.waitDrained(ctx)
}

func (l *load[T]) waitDrained(ctx context.Context) error {
	select {
	case <-l.drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for outstanding calls: %w", context.Cause(ctx))
	}
}

// nextID returns an ID that is greater than those of all messages sent so far.
func (l *load[T]) nextID() workload.ID {
	return workload.FirstID(l.setup.Node, 1, 0) + workload.ID(l.node.sent.Load())
}

func (l *load[T]) sendLast(ctx context.Context) error {
	var err error
	l.start(func(*atomic.Bool) {
		err = l.node.Call(workload.LastID(l.setup.Node).Stamp(workload.NewPayload(l.setup.PayloadBytes)))
	})
	if err := l.waitDrained(ctx); err != nil {
		return err
	}
	return err
}

func (l *load[T]) startPipeline(inFlight int) {
	l.start(func(stopRequested *atomic.Bool) {
		for !stopRequested.Load() {
			stream := workload.Stream[T]{Node: l.node, First: l.nextID(), Size: l.setup.PayloadBytes, Stop: stopRequested, Limit: math.MaxUint64}
			if _, err := stream.Pipeline(inFlight); err != nil {
				time.Sleep(retryInterval) // countingNode has counted the failure
			}
		}
	})
}

func (l *load[T]) startProbes() {
	payload := workload.NewPayload(l.setup.PayloadBytes)
	l.start(func(stopRequested *atomic.Bool) {
		var reader sync.WaitGroup
		reader.Go(func() { l.readProbe.run(stopRequested, l.node.Read) })
		l.writeProbe.run(stopRequested, func() error { return l.node.Call(l.nextID().Stamp(payload)) })
		reader.Wait()
	})
}

// runSchedule is an open loop. It measures each latency from the time at which the
// message was scheduled, so a blocked sender does not hide the messages it delays.
// The latency of a message that timed out is the time until the timeout.
func (l *load[T]) runSchedule(request Request) (latencies []time.Duration, timedOut uint64) {
	interval := time.Second / time.Duration(request.Rate)
	warmUpCount := int(request.WarmUp / interval)
	totalCount := warmUpCount + max(1, int(request.Duration/interval))
	startTime := time.Now()
	scheduledTime := func(i int) time.Time { return startTime.Add(time.Duration(i) * interval) }

	type sendResult struct {
		pending T
		err     error
	}
	var mu sync.Mutex
	var completed []time.Duration
	l.start(func(stopRequested *atomic.Bool) {
		results := make(chan sendResult, totalCount)
		go func() {
			defer close(results)
			payload := workload.NewPayload(l.setup.PayloadBytes)
			for i := 0; i < totalCount && !stopRequested.Load(); i++ {
				time.Sleep(time.Until(scheduledTime(i)))
				pending, err := l.node.Send(l.nextID().Stamp(payload))
				results <- sendResult{pending, err}
			}
		}()
		for result := range results {
			if result.err == nil {
				_ = l.node.Wait(result.pending) // countingNode counts a failure
			}
			mu.Lock()
			completed = append(completed, time.Since(scheduledTime(len(completed))))
			mu.Unlock()
		}
	})

	ctx, cancel := context.WithDeadline(context.Background(), scheduledTime(totalCount).Add(request.CallTimeout))
	defer cancel()
	_ = l.waitDrained(ctx) // a timeout is reported in timedOut
	l.stopRequested.Store(true)
	mu.Lock()
	latencies = slices.Clone(completed)
	mu.Unlock()
	for len(latencies) < totalCount {
		latencies = append(latencies, time.Since(scheduledTime(len(latencies))))
		timedOut++
	}
	return latencies[warmUpCount:], timedOut
}

// probe repeats one call, and records the gaps between its successes.
type probe struct {
	mu     sync.Mutex
	sample ProbeSample
}

func (p *probe) run(stopRequested *atomic.Bool, call func() error) {
	lastSuccess := time.Now()
	for !stopRequested.Load() {
		if call() == nil {
			now := time.Now()
			p.recordSuccess(now.Sub(lastSuccess))
			lastSuccess = now
		}
		time.Sleep(retryInterval)
	}
}

func (p *probe) recordSuccess(gap time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sample.Count++
	p.sample.LongestGap = max(p.sample.LongestGap, gap)
}

func (p *probe) takeSample() ProbeSample {
	p.mu.Lock()
	defer p.mu.Unlock()
	sample := p.sample
	p.sample.LongestGap = 0
	return sample
}
