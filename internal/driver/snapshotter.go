package driver

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// snapshotter writes snapshots, computes digests and compacts the store, while
// delivery continues. It has one job at a time, and skips requests while it is busy.
type snapshotter struct {
	driver *Driver
	// running is held while the worker uses the store.
	running sync.Mutex
	job     atomic.Pointer[snapshotJob]
	// refusal is the application's last error, until a snapshot succeeds.
	refusal       atomic.Pointer[error]
	releasedIndex atomic.Uint64
	// replaying holds compaction back from what the application has yet to read.
	replaying     atomic.Bool
	tickCount     int    // only Tick uses it
	callbackIndex uint64 // only the worker uses it
}

// snapshotJob is the application's state at a Checkpoint or a StateCheck.
type snapshotJob struct {
	position    membership.Position
	metadata    *history.Metadata // nil for a StateCheck, which stores nothing
	state       Snapshot
	captureTime time.Duration

	// Once the file is written, it waits for the log to be synced up to it.
	info      snapshot.Info
	logSynced chan struct{}
}

// capture asks the application for its state. The applier calls it between two messages.
func (s *snapshotter) capture(position membership.Position, metadata *history.Metadata) {
	if s.job.Load() != nil {
		return
	}
	job, err := s.newJob(position, metadata)
	if err != nil {
		s.recordRefusal(position.Index, err)
		return
	}
	s.job.Store(job)
	s.driver.host.Wake(WorkerSnapshotter)
}

func (s *snapshotter) newJob(position membership.Position, metadata *history.Metadata) (_ *snapshotJob, err error) {
	job := &snapshotJob{position: position, metadata: metadata}
	if takeSnapshot := s.driver.cfg.Application.Snapshot; takeSnapshot != nil {
		startedAt := s.driver.host.Now()
		job.state, err = takeSnapshot()
		job.captureTime = s.driver.host.Now() - startedAt
		if err == nil && job.state.Write == nil {
			err = errNoWrite
		}
	}
	return job, err
}

// recordRefusal does not stop the node: every replica would refuse the same state, so
// the whole group would stop. The log is kept instead.
func (s *snapshotter) recordRefusal(index uint64, cause error) {
	err := fmt.Errorf("%w to take a snapshot at index %d: %w", ErrApplication, index, cause)
	if s.refusal.Swap(&err) == nil {
		s.driver.host.OnProblem(fmt.Errorf("the log is kept until a snapshot succeeds: %w", err))
	}
	s.driver.Changed.Fire()
}

// storeInitialState stores the state that the application was opened with. The applier
// calls it, before the node joins or bootstraps a group.
func (s *snapshotter) storeInitialState() error {
	job, err := s.newJob(membership.Position{}, new(history.Metadata))
	if err != nil {
		s.recordRefusal(0, err)
		return nil
	}
	isWritten, err := s.writeFile(job)
	if !isWritten {
		return err
	}
	if err := s.driver.Store().CommitSnapshot(job.info); err != nil {
		return fmt.Errorf("%w: %w", ErrStorage, err)
	}
	digest := job.computeDigest()
	s.driver.Step(func(e *engine.Engine) { e.InitialStateStored(digest) })
	return nil
}

func (job *snapshotJob) computeDigest() *wire.StateDigest {
	if job.state.Digest == nil {
		return nil
	}
	return &wire.StateDigest{Schema: job.state.Schema, Sum: job.state.Digest()}
}

func (s *snapshotter) discardJob() { s.job.Store(nil) }

func (s *snapshotter) onTick() {
	s.tickCount++
	if s.tickCount%engine.TimeoutTicks == 0 {
		s.driver.host.Wake(WorkerSnapshotter)
	}
}

// SnapshotStatus reports whether a snapshot is in progress, and why the application
// refused the last one, if it did.
func (d *Driver) SnapshotStatus() (isBusy bool, refusal error) {
	if err := d.snapshotter.refusal.Load(); err != nil {
		refusal = *err
	}
	return d.snapshotter.job.Load() != nil, refusal
}

// Release lets compaction drop the messages up to index.
func (d *Driver) Release(index uint64) {
	released := &d.snapshotter.releasedIndex
	for old := released.Load(); index > old && !released.CompareAndSwap(old, index); {
		old = released.Load()
	}
}

// RunSnapshotter advances the current job, and compacts the store. It blocks on the
// disk and on the application's Write, and does not recover its panics.
func (d *Driver) RunSnapshotter() {
	s := &d.snapshotter
	s.running.Lock()
	defer s.running.Unlock()
	if d.Err() != nil || d.writer.needsRebuild.Load() {
		return
	}
	var err error
	if job := s.job.Load(); job != nil {
		s.callbackIndex = job.position.Index
		err = s.advance(job)
	}
	if err == nil {
		err = s.compact()
	}
	if err != nil {
		d.Stop(err)
	}
}

func (s *snapshotter) advance(job *snapshotJob) error {
	switch {
	case job.metadata == nil:
		s.checkState(job)
	case job.logSynced == nil:
		isWritten, err := s.writeFile(job)
		if !isWritten {
			s.finishJob(nil)
			return err
		}
		// A crash must not leave a snapshot that is ahead of the log.
		job.logSynced = make(chan struct{})
		s.driver.writer.queue.add(engine.StorageOp{Synced: job.logSynced})
		s.driver.host.Wake(WorkerWriter)
	case isClosed(job.logSynced):
		if err := s.driver.Store().CommitSnapshot(job.info); err != nil {
			return fmt.Errorf("%w: %w", ErrStorage, err)
		}
		s.refusal.Store(nil)
		s.driver.cfg.Metrics.ObserveSnapshot()
		s.finishJob(&engine.Capture{Position: job.position, SnapshotBytes: uint64(job.info.Size), Digest: job.computeDigest()})
	}
	return nil
}

func (s *snapshotter) checkState(job *snapshotJob) {
	startedAt := s.driver.host.Now()
	if job.state.Write != nil && !job.state.DigestWithoutWrite {
		if err := job.state.Write(io.Discard); err != nil {
			s.recordRefusal(job.position.Index, err)
			s.finishJob(nil)
			return
		}
	}
	capture := &engine.Capture{Position: job.position, Digest: job.computeDigest()}
	capture.Cost = job.captureTime + s.driver.host.Now() - startedAt
	s.finishJob(capture)
	if s.refusal.Load() != nil {
		s.driver.Step((*engine.Engine).RequestCheckpoint) // the state can be saved again
	}
}

// finishJob reports the job's result, which is nil if it was refused.
func (s *snapshotter) finishJob(capture *engine.Capture) {
	if capture != nil {
		s.driver.Step(func(e *engine.Engine) { e.StateCaptured(*capture) })
	}
	s.job.Store(nil)
	s.driver.Changed.Fire()
}

// writeFile writes the snapshot's temporary file. The error is nil if the file is not
// written because the application refused.
func (s *snapshotter) writeFile(job *snapshotJob) (isWritten bool, err error) {
	var writeState func(io.Writer) error
	var applicationErr error
	if job.state.Write != nil {
		writeState = func(file io.Writer) error {
			writer := &errorTrackingWriter{Writer: file}
			err := job.state.Write(writer)
			if !writer.hasFailed {
				applicationErr = err
			}
			return err
		}
	}
	job.info, err = s.driver.Store().WriteSnapshot(job.metadata, writeState, s.driver.stopped)
	switch {
	case applicationErr != nil:
		s.recordRefusal(job.position.Index, applicationErr)
		return false, nil
	case err != nil:
		return false, fmt.Errorf("%w to write the snapshot at index %d: %w", ErrStorage, job.position.Index, err)
	}
	return true, nil
}

// errorTrackingWriter distinguishes the disk's errors from the application's own, however
// the application passes them on.
type errorTrackingWriter struct {
	io.Writer
	hasFailed bool
}

func (w *errorTrackingWriter) Write(data []byte) (int, error) {
	count, err := w.Writer.Write(data)
	w.hasFailed = w.hasFailed || err != nil
	return count, err
}

func (s *snapshotter) compact() error {
	d := s.driver
	if s.replaying.Load() || d.Err() != nil {
		return nil
	}
	d.mu.Lock()
	retention := logstore.Retention{Released: s.releasedIndex.Load(), Bytes: d.cfg.RetainBytes, Peers: d.engine.CatchUpPositions()}
	if age := uint64(d.cfg.RetainAge.Microseconds()); age > 0 {
		retention.ExpiredMicros = max(d.engine.GroupTime(), age+1) - age
	}
	d.mu.Unlock()
	if err := d.Store().Compact(retention); err != nil {
		return fmt.Errorf("%w: %w", ErrStorage, err)
	}
	return nil
}
