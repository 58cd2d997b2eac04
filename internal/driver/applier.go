package driver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// applier runs the application's callbacks, so that the protocol never waits for one.
// It first replays the stored history, and then takes the engine's deliveries.
type applier struct {
	driver *Driver
	app    *Application
	queue  workQueue[engine.Delivery]
	// index is the last message that the application has. It may be ahead of
	// position, for an application with its own database.
	index atomic.Uint64
	// stepCount is odd while a delivery is being applied.
	stepCount atomic.Uint64
	running   atomic.Bool
	// restored is closed once the state is no longer the one that a stored one replaces.
	restored chan struct{}

	// Only the worker uses these.
	replay     *replayPlan // nil once it is done
	deliveries []engine.Delivery
	position   membership.Position
	// completed trails position while an entry is being applied.
	completed     membership.Position
	view          membership.View
	message       Message
	reportedBytes uint64 // position.Bytes, as last reported to the engine
	callbackIndex uint64 // the index at which a callback runs
	// withheld holds the completions and reads that wait for a dispute to end.
	withheld []engine.Delivery
}

// replayPlan is the stored history that the application lacks.
type replayPlan struct {
	storeFirst, restoreFirst bool
	cursor                   *logstore.Cursor // nil if the application needs no entries
	end                      membership.Position
	view                     membership.View // at end
	// appliedEntries is how far some application had progressed, so that entries are replays.
	appliedEntries uint64
}

func (a *applier) init(d *Driver) {
	a.driver = d
	a.app = &d.cfg.Application
	a.index.Store(a.app.AppliedIndex)
	a.restored = make(chan struct{})
}

// planReplay decides where the application starts, so that Open can refuse a gap.
// isNewStore means that the application's own state is to be stored first.
func (a *applier) planReplay(appliedEntries uint64, isNewStore bool, latest *membership.View) error {
	store, appliedIndex := a.driver.Store(), a.app.AppliedIndex
	base, end := store.Bounds()
	newest, hasSnapshot := store.NewestSnapshot()
	a.replay = &replayPlan{storeFirst: isNewStore, end: end, view: *latest, appliedEntries: appliedEntries}
	a.driver.snapshotter.replaying.Store(true)
	var err error
	switch {
	case a.app.Deliver == nil && a.app.OnView == nil && a.app.Restore == nil && a.app.OnTimer == nil:
		a.index.Store(max(appliedIndex, end.Index))
	case hasSnapshot && !isNewStore && a.canRestore(newest) && (appliedIndex == 0 || appliedIndex < base.Index):
		a.replay.restoreFirst = true
		a.replay.cursor = store.ReadAfter(newest.Entries)
	default:
		a.replay.cursor = store.Seek(func(position membership.Position) bool { return position.Index < appliedIndex })
		err = a.skipTo(base.Index)
	}
	if !a.replay.restoreFirst {
		close(a.restored)
	}
	return cmp.Or(a.checkOrigin(latest), err)
}

// checkOrigin refuses a history other than the one that the application's index refers to.
func (a *applier) checkOrigin(view *membership.View) error {
	expected := a.app.BootstrappedMicros
	if expected == 0 || view.IsZero() || view.BootstrappedMicros == expected {
		return nil
	}
	return fmt.Errorf("%w: its messages are from the group bootstrapped at %v, which is not this one",
		engine.ErrBeyondHistory, MicrosToTime(expected))
}

func (a *applier) canRestore(info snapshot.Info) bool {
	return info.HasState && a.app.Restore != nil && info.Index >= a.index.Load()
}

// skipTo moves past messages that are not available, if the application allows it.
func (a *applier) skipTo(index uint64) error {
	current := a.index.Load()
	if index <= current {
		return nil
	}
	if err := a.app.CheckGap(current, index); err != nil {
		return err
	}
	a.index.Store(index)
	return nil
}

// validateSnapshot checks a peer's snapshot before it replaces this node's history.
func (a *applier) validateSnapshot(info snapshot.Info) error {
	_, end := a.driver.Store().Bounds()
	reachable := max(a.index.Load(), end.Index)
	if a.canRestore(info) || info.Index <= reachable {
		return nil
	}
	return a.app.CheckGap(reachable, info.Index)
}

func (a *applier) isIdle() bool { return a.queue.isEmpty() && !a.running.Load() }

// AppliedIndex returns the last message that the application has.
func (d *Driver) AppliedIndex() uint64 { return d.applier.index.Load() }

// Restored is closed once the application has its stored state, if there is any.
func (d *Driver) Restored() <-chan struct{} { return d.applier.restored }

// ApplierSteps returns a counter that is odd while a callback may be running, and
// that changes with each delivery.
func (d *Driver) ApplierSteps() uint64 { return d.applier.stepCount.Load() }

// CallbackIndex returns the index at which a worker last called the application.
// Only that worker may call it.
func (d *Driver) CallbackIndex(worker Worker) uint64 {
	if worker == WorkerSnapshotter {
		return d.snapshotter.callbackIndex
	}
	return d.applier.callbackIndex
}

// RunApplier applies all that is queued. It blocks for as long as the callbacks do,
// and does not recover their panics.
func (d *Driver) RunApplier() {
	a := &d.applier
	a.running.Store(true)
	defer a.running.Store(false)
	err := a.replayStored()
	a.deliveries = a.queue.take(a.deliveries)
	for i := 0; i < len(a.deliveries) && err == nil; i++ {
		err = a.apply(&a.deliveries[i])
	}
	clear(a.deliveries)
	if err != nil {
		d.Stop(err)
		return
	}
	a.releaseWithheld()
	a.reportPosition()
	d.Applied.Fire()
}

func (a *applier) replayStored() error {
	plan := a.replay
	if plan == nil {
		return nil
	}
	if plan.storeFirst {
		a.stepCount.Add(1)
		err := a.driver.snapshotter.storeInitialState()
		a.stepCount.Add(1)
		if err != nil {
			return err
		}
	}
	if plan.restoreFirst {
		if err := a.apply(&engine.Delivery{Type: engine.DeliverSnapshot}); err != nil {
			return err
		}
		close(a.restored)
	}
	for plan.cursor != nil {
		entry, err := plan.cursor.Next()
		if errors.Is(err, io.EOF) || err == nil && entry.After.Entries > plan.end.Entries {
			break
		}
		if err != nil {
			return fmt.Errorf("%w: replaying the log: %w", ErrStorage, err)
		}
		if err := a.apply(&engine.Delivery{Delivered: entry, Replay: entry.After.Entries <= plan.appliedEntries}); err != nil {
			return err
		}
	}
	a.position = plan.end
	a.completed = plan.end
	if a.view.IsZero() { // the replay began after the last view's entry
		a.view = plan.view
		a.notifyView()
	}
	a.replay = nil
	a.driver.snapshotter.replaying.Store(false)
	a.reportRestored()
	return nil
}

func (a *applier) reportPosition() {
	if a.position.Bytes != a.reportedBytes {
		a.reportedBytes = a.position.Bytes
		deadline := a.getDeadline()
		a.driver.Step(func(e *engine.Engine) {
			e.Applied(a.position)
			e.SetAppDeadline(deadline)
		})
	}
}

// getDeadline returns the application's next deadline in Unix microseconds, or 0.
func (a *applier) getDeadline() uint64 {
	if a.app.NextDeadline == nil {
		return 0
	}
	return TimeToMicros(a.app.NextDeadline())
}

// runTimerIfDue depends only on the state and the entry's time, so that every node
// runs the timer at the same point in the order.
func (a *applier) runTimerIfDue() {
	if deadline := a.getDeadline(); deadline != 0 && deadline <= a.position.UnixMicros {
		a.app.OnTimer(MicrosToTime(a.position.UnixMicros))
	}
}

func (a *applier) apply(delivery *engine.Delivery) (err error) {
	d := a.driver
	if err := d.Err(); err != nil {
		return err
	}
	a.stepCount.Add(1)
	defer a.stepCount.Add(1)
	a.callbackIndex = a.position.Index
	switch delivery.Type {
	case engine.DeliverEntry:
		err = a.applyEntry(delivery)
	case engine.DeliverSnapshot:
		err = a.restoreNewest()
	case engine.DeliverCaughtUp:
		if index := a.index.Load(); index > a.position.Index {
			err = fmt.Errorf("%w: it has applied index %d, but the history ends at %d", engine.ErrBeyondHistory, index, a.position.Index)
		}
	}
	if err != nil {
		return err
	}
	a.completed = a.position
	if delivery.Completion != nil || delivery.Type == engine.DeliverReadRound {
		if d.Disputed() || len(a.withheld) > 0 {
			a.withhold(delivery)
		} else {
			a.releaseWaiters(delivery)
		}
	}
	if a.position.Bytes-a.reportedBytes >= d.cfg.Engine.WindowBytes/4 {
		a.reportPosition()
		d.Applied.Fire()
	}
	return nil
}

// withhold keeps a result until the dispute ends. A read round covers all earlier ones.
func (a *applier) withhold(delivery *engine.Delivery) {
	if delivery.Completion == nil {
		a.withheld = slices.DeleteFunc(a.withheld, func(earlier engine.Delivery) bool { return earlier.Completion == nil })
	}
	a.withheld = append(a.withheld, engine.Delivery{Completion: delivery.Completion, Outcome: delivery.Outcome, ReadRound: delivery.ReadRound})
}

// releaseWaiters releases the callers that wait for a delivery.
func (a *applier) releaseWaiters(delivery *engine.Delivery) {
	if delivery.Completion != nil {
		delivery.Completion.Complete(delivery.Outcome)
	} else {
		a.driver.releaseReads(delivery.ReadRound)
	}
}

func (a *applier) releaseWithheld() {
	if len(a.withheld) == 0 || a.driver.Disputed() {
		return
	}
	for i := range a.withheld {
		a.releaseWaiters(&a.withheld[i])
	}
	a.withheld = nil
}

func (a *applier) applyEntry(delivery *engine.Delivery) error {
	if delivery.After.Entries <= a.position.Entries {
		a.reportedBytes = 0 // a rebuilt store is being refilled, and its engine needs the position
		return nil
	}
	a.position = delivery.After
	index := a.index.Load()
	if delivery.First > index {
		a.runTimerIfDue()
	}
	if delivery.Kind == history.NewView {
		a.view = delivery.View()
		if err := a.checkOrigin(&a.view); err != nil {
			return err
		}
	}
	switch {
	case delivery.After.Index < index || delivery.Duplicate:
	case delivery.SkipsIndex(index):
		return NewLostIndexError(index, delivery.Delivered)
	case delivery.Kind == history.NewView:
		a.index.Store(delivery.After.Index)
		a.notifyView()
	case delivery.Kind == history.VersionGate:
		_ = codec.Decode(delivery.Body, (*history.AppVersion)(&a.view.AppVersion)) // it passed Validate
		a.notifyView()
	case delivery.Checkpoint != nil:
		a.driver.snapshotter.capture(delivery.After, delivery.Checkpoint)
	case delivery.Kind == history.StateCheck && a.replay == nil && !delivery.Replay:
		a.driver.snapshotter.capture(delivery.After, nil)
	case delivery.After.Index > index:
		if a.app.Deliver != nil {
			a.applyMessages(delivery, index)
		}
		a.index.Store(delivery.After.Index)
		a.driver.cfg.Metrics.ObserveApplied(delivery.After.Index-index, len(delivery.Body))
	}
	return nil
}

func (a *applier) notifyView() {
	if a.app.OnView != nil && !a.view.IsZero() {
		a.app.OnView(a.view, MicrosToTime(a.position.UnixMicros))
	}
}

// applyMessages is the per-message path: a slice and a call.
func (a *applier) applyMessages(delivery *engine.Delivery, afterIndex uint64) {
	message := &a.message
	*message = NewMessage(delivery.Delivered)
	message.Replay = delivery.Replay
	deliver := a.app.Deliver
	for rest := delivery.Body; len(rest) > 0; message.Index++ {
		message.Payload, rest = history.NextMessage(rest)
		if message.Index > afterIndex {
			a.callbackIndex = message.Index
			deliver(message)
		}
	}
	message.Payload = nil
}

// restoreNewest brings the application to the store's newest snapshot.
func (a *applier) restoreNewest() error {
	info, _ := a.driver.Store().NewestSnapshot()
	isAhead := info.Entries > a.position.Entries || a.position.Entries == 0 // it may not be, after a rebuild
	if isAhead {
		if err := a.restore(info); err != nil {
			return err
		}
	}
	if a.replay == nil {
		a.reportRestored()
	}
	return nil
}

func (a *applier) reportRestored() {
	a.reportedBytes = math.MaxUint64 // so that even the start of history is reported
	a.reportPosition()
	a.driver.Step((*engine.Engine).Restored)
}

func (a *applier) restore(info snapshot.Info) error {
	if err := a.checkOrigin(&info.View); err != nil {
		return err
	}
	a.callbackIndex = info.Index
	if a.canRestore(info) {
		errorKind := ErrStorage // until the file has been verified
		err := a.driver.Store().ReadSnapshotState(info, func(reader io.Reader) error {
			errorKind = ErrApplication
			return a.app.Restore(reader)
		})
		if err != nil {
			return fmt.Errorf("%w to restore the snapshot at index %d: %w", errorKind, info.Index, err)
		}
		a.index.Store(info.Index)
	} else if err := a.skipTo(info.Index); err != nil {
		return err
	}
	a.position = info.Position
	a.view = info.View
	if info.Index == a.index.Load() {
		a.notifyView()
	}
	return nil
}
