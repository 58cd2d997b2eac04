package linearizability

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/internal/testutil"
)

// run is a group of processes, and the history of their clients' requests and responses.
type run struct {
	testutil.Checker
	ctx    context.Context
	group  *procs.Group
	values atomic.Int64
	// clock counts calls and returns, since real clocks may be too coarse to order them.
	clock atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
}

func startRun(t *testing.T, mode string, size int) *run {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	group, err := procs.Start(ctx, procs.Options{Args: []string{childArg}, Mode: mode, Size: size, OnDisk: true})
	r := &run{Checker: testutil.Checker{TB: t}, ctx: ctx, group: group}
	r.RequireNoError(err)
	t.Cleanup(func() { r.RequireNoError(group.Close()) })
	r.waitReady(group.IDs()...)
	return r
}

func (r *run) waitReady(ids ...clock.ProcessID) {
	for _, id := range ids {
		_, err := procs.Call[procs.None](r.ctx, r.group, id, "WaitReady", procs.None{})
		r.RequireNoError(err)
	}
}

// execute tries a request at each node in turn until one responds, and records it.
func (r *run) execute(ctx context.Context, request Request, nodes ...clock.ProcessID) (err error) {
	op := porcupine.Operation{Input: request, Call: r.clock.Add(1)}
	for _, node := range nodes {
		op.Output, err = procs.Call[int64](ctx, r.group, node, "Do", request)
		if err == nil {
			break
		}
	}
	op.Return = r.clock.Add(1)
	if err != nil {
		op.Output = unknownOutput // it may take effect at any time, or never
		op.Return = math.MaxInt64
	}
	if err == nil || request.Value != 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.history = append(r.history, op)
	}
	return err
}

func (r *run) newSwap() Request { return Request{Value: r.values.Add(1)} }

// startClients runs a reader and a writer at each node until stop is called.
// Node 1's writer uses no key and abandons a swap that fails. The other writers
// retry with their key at another node.
func (r *run) startClients() (stop func()) {
	var all sync.WaitGroup
	var stopping atomic.Bool
	startLoop := func(node clock.ProcessID, step func() error) {
		all.Go(func() {
			for n := 0; n < 5000 && !stopping.Load() && r.ctx.Err() == nil; n++ {
				for err := step(); err != nil && !stopping.Load() && r.ctx.Err() == nil; {
					time.Sleep(5 * time.Millisecond)
					err = r.execute(r.ctx, Request{}, node)
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	for _, node := range r.group.IDs() {
		startLoop(node, func() error { return r.execute(r.ctx, Request{}, node) })
		startLoop(node, func() error {
			request := r.newSwap()
			if node == 1 {
				return r.execute(r.ctx, request, node)
			}
			request.Key = fmt.Sprint(request.Value)
			return r.execute(r.ctx, request, node, node%3+1)
		})
	}
	stop = func() {
		stopping.Store(true)
		all.Wait()
	}
	r.Cleanup(func() {
		_ = r.group.Close() // after a failure, clients could be waiting on a frozen process
		stop()
	})
	return stop
}

// requireProgress makes a swap at each node, which a read at the next must see.
func (r *run) requireProgress(nodes ...clock.ProcessID) {
	for i := range 10 {
		r.RequireNoError(r.execute(r.ctx, r.newSwap(), nodes[i%len(nodes)]))
		r.RequireNoError(r.execute(r.ctx, Request{}, nodes[(i+1)%len(nodes)]))
	}
}

// readAtIsolatedNode isolates a node other than 1 and 2, changes the register without it, and reads there.
// Only a stale read can return before the links are restored.
func (r *run) readAtIsolatedNode(id clock.ProcessID, read Request) {
	r.RequireNoError(r.group.SetNetworkPaused(r.ctx, id, true))
	r.requireProgress(1, 2)
	readResult := make(chan error, 1)
	go func() { readResult <- r.execute(r.ctx, read, id) }()
	if read.Stale {
		readResult <- <-readResult
	}
	r.requireProgress(1, 2)
	r.RequireNoError(r.group.SetNetworkPaused(r.ctx, id, false))
	r.RequireNoError(<-readResult)
}

func (r *run) checkHistory() porcupine.CheckResult {
	r.Logf("%d operations", len(r.history))
	return porcupine.CheckOperationsTimeout(model, r.history, time.Minute)
}

func (r *run) assertLinearizable() {
	r.AssertEqual("Porcupine's result", r.checkHistory(), porcupine.Ok)
}

func (r *run) listOtherNodes(id clock.ProcessID) []clock.ProcessID {
	return slices.Delete(r.group.IDs(), int(id-1), int(id))
}

func (r *run) killAndRestart(id clock.ProcessID) {
	r.group.Kill(id)
	r.requireProgress(r.listOtherNodes(id)...)
	r.RequireNoError(r.group.Restart(r.ctx, id))
	r.requireProgress(r.group.IDs()...)
}

func (r *run) freezeAndResume(id clock.ProcessID) {
	r.RequireNoError(r.group.Freeze(r.ctx, id, true))
	r.requireProgress(r.listOtherNodes(id)...)
	r.RequireNoError(r.group.Freeze(r.ctx, id, false))
	r.RequireNoError(r.execute(r.ctx, Request{}, id)) // it resumes with an outdated view
	r.requireProgress(r.group.IDs()...)
}

func TestHistory_IsLinearizableThroughKillsAndFreezes(t *testing.T) {
	t.Parallel()
	r := startRun(t, "", 3)
	stop := r.startClients()
	all := r.group.IDs()
	r.requireProgress(all...)
	for _, faultTarget := range []clock.ProcessID{1, 2} {
		r.killAndRestart(faultTarget)
		r.freezeAndResume(faultTarget%2 + 1)
	}
	r.readAtIsolatedNode(3, Request{})
	for _, id := range all {
		r.group.Kill(id)
	}
	for _, id := range all {
		r.RequireNoError(r.group.Restart(r.ctx, id))
	}
	r.requireProgress(all...)
	stop()
	r.assertLinearizable()
}

func TestHistory_StaleReadIsNotLinearizable(t *testing.T) {
	r := startRun(t, "", 3)
	r.readAtIsolatedNode(3, Request{Stale: true})
	result := r.checkHistory()
	if result != porcupine.Illegal {
		t.Errorf("Porcupine's result is %s, expected Illegal", result)
	}
}
