package driver

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/engine"
)

// writer is the group commit: one sync covers all that was queued during the last.
type writer struct {
	queue        workQueue[engine.StorageOp]
	needsRebuild atomic.Bool

	// Only the worker uses these.
	ops       []engine.StorageOp
	startedAt time.Duration
	err       error // after which the store must not be written again
}

// enqueue reports whether the worker must run now. Commit records alone wait for the
// next update or tick.
func (w *writer) enqueue(ops []engine.StorageOp) bool {
	if len(ops) == 0 {
		return false
	}
	w.queue.add(ops...)
	return slices.ContainsFunc(ops, func(op engine.StorageOp) bool { return op.NeedsSync() })
}

func (w *writer) hasWork() bool { return !w.queue.isEmpty() || w.needsRebuild.Load() }

// BeginWrite takes the queued storage operations, and returns them for inspection.
// FinishWrite must follow.
func (d *Driver) BeginWrite() []engine.StorageOp {
	w := &d.writer
	w.ops = w.queue.take(w.ops)
	w.startedAt = d.host.Now()
	return w.ops
}

// FinishWrite carries out the operations of BeginWrite. It may block on the disk.
func (d *Driver) FinishWrite() {
	w := &d.writer
	if len(w.ops) > 0 && w.err == nil {
		d.writeOps()
	}
	if w.needsRebuild.Load() && d.Err() == nil {
		d.finishRebuild()
	}
}

func (d *Driver) writeOps() {
	w := &d.writer
	result, err := d.Store().Write(w.ops)
	if err != nil {
		w.err = fmt.Errorf("%w: %w", ErrStorage, err)
		d.Stop(w.err)
		return
	}
	if result.SyncSequence != 0 {
		duration := d.host.Now() - w.startedAt
		d.cfg.Metrics.ObserveSync(duration)
		d.Step(func(e *engine.Engine) { e.Written(result, duration) })
	}
	if slices.ContainsFunc(w.ops, func(op engine.StorageOp) bool { return op.Synced != nil }) {
		d.host.Wake(WorkerSnapshotter)
	}
}

// Close writes what is left, and closes the store. The driver must have stopped, and
// no worker may be running. It returns a failure to store anything that Err does not.
func (d *Driver) Close() error {
	w := &d.writer
	d.mu.Lock()
	if !d.rebuilding {
		// Or the next run would repeat the side effects of the last messages.
		d.engine.Applied(d.applier.completed)
		d.engine.WriteAppliedPosition()
		effects := d.engine.Flush()
		w.enqueue(effects.Writes)
		effects.Reset()
	}
	d.mu.Unlock()
	d.BeginWrite()
	d.FinishWrite()
	if w.err == nil {
		if err := d.Store().Seal(); err != nil {
			w.err = fmt.Errorf("%w: %w", ErrStorage, err)
		}
	}
	closeErr := d.Store().Close()
	if errors.Is(d.Err(), w.err) {
		return closeErr
	}
	return errors.Join(w.err, closeErr)
}
