package driver

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// openStore opens the store. If it is corrupt and peers can refill it, its files are
// quarantined, and a new store without a vote replaces it.
func (d *Driver) openStore() (*logstore.Recovered, error) {
	identity := d.newIdentity()
	store, recovered, err := logstore.Open(d.cfg.FS, identity, d.cfg.StoreOptions)
	if err == nil && d.cfg.MayQuarantine && hasOnlyWrongState(store, recovered.State.Verification) {
		_ = store.Close() // its files are about to be quarantined
		err = errOnlyWrongState
	}
	if (errors.Is(err, wal.ErrCorrupt) || errors.Is(err, errOnlyWrongState)) && d.cfg.MayQuarantine {
		d.host.OnProblem(fmt.Errorf("quarantining corrupt files, to be refilled from the group: %w", err))
		store, recovered, err = d.openEmptyStore(identity)
	}
	if errors.Is(err, wal.ErrCorrupt) || errors.Is(err, wal.ErrFormat) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStorage, err)
	}
	for _, repair := range recovered.Repairs {
		d.host.OnProblem(errors.New(repair))
	}
	d.store.Store(store)
	return recovered, nil
}

// hasOnlyWrongState reports whether a majority outvoted the store's state, and no
// confirmed snapshot is left to rebuild it from.
func hasOnlyWrongState(store *logstore.Store, verification membership.Verification) bool {
	base, _ := store.Bounds()
	return verification.Outvoted && base.Entries > verification.ConfirmedEntries
}

func (d *Driver) newIdentity() membership.Voter {
	return membership.Voter{Process: d.cfg.ID, Store: membership.StoreID(d.cfg.Engine.Rand.Uint64())}
}

func (d *Driver) openEmptyStore(identity membership.Voter) (*logstore.Store, *logstore.Recovered, error) {
	if err := logstore.QuarantineFiles(d.cfg.FS, identity.Store); err != nil {
		return nil, nil, err
	}
	return logstore.Open(d.cfg.FS, identity, d.cfg.StoreOptions)
}

// discardDisputedSnapshots makes a disputed state be rebuilt from the last snapshot
// that a majority confirmed.
func (d *Driver) discardDisputedSnapshots(verification membership.Verification) error {
	if !verification.Disputed {
		return nil
	}
	base, _ := d.Store().Bounds()
	if err := d.Store().QuarantineSnapshots(max(verification.ConfirmedEntries, base.Entries) + 1); err != nil {
		return fmt.Errorf("%w: %w", ErrStorage, err)
	}
	return nil
}

// Backup writes a consistent copy of the store, and returns the last index in it.
func (d *Driver) Backup(output io.Writer) (index uint64, err error) {
	store, report := d.Store(), d.Report()
	manifest, err := store.Backup(output, d.cfg.ID, report.Group)
	d.CheckReadError(store, err)
	return manifest.End.Index, err
}

// CheckReadError starts a repair if an error from reading store shows corruption. It
// reports whether the error does, or comes from a store that has been replaced.
func (d *Driver) CheckReadError(store *logstore.Store, err error) bool {
	if store != d.Store() || d.writer.needsRebuild.Load() {
		return true
	}
	isCorrupt := errors.Is(err, wal.ErrCorrupt)
	if isCorrupt && d.corruption.CompareAndSwap(nil, &err) {
		d.host.OnProblem(fmt.Errorf("this node will be refilled from a peer as soon as a majority can do without it: %w", err))
	}
	return isCorrupt
}

// Corruption returns the corruption that has been found and not repaired, if any.
func (d *Driver) Corruption() error {
	if err := d.corruption.Load(); err != nil {
		return *err
	}
	return nil
}

// beginRebuild disconnects the node, under the driver's lock. The application keeps
// its state, and skips the entries that it has as the new store is filled.
func (d *Driver) beginRebuild() {
	d.rebuilding = true
	d.ready.Store(false)
	for _, id := range slices.Sorted(maps.Keys(d.links)) {
		d.links[id].link.Close()
	}
	clear(d.links)
	d.writer.needsRebuild.Store(true)
}

// finishRebuild replaces the store and the engine, unless another worker is using the
// old store. The next tick then tries again.
func (d *Driver) finishRebuild() {
	if !d.applier.isIdle() || !d.snapshotter.running.TryLock() {
		return
	}
	defer d.snapshotter.running.Unlock()
	_ = d.Store().Close() // its files are about to be quarantined
	store, recovered, err := d.openEmptyStore(d.newIdentity())
	if err != nil {
		d.writer.err = fmt.Errorf("%w: replacing the corrupt store: %w", ErrStorage, err)
		d.Stop(d.writer.err)
		return
	}
	d.writer.queue.take(nil)
	d.snapshotter.discardJob()
	d.batcher.failPending(errRebuilt, false)

	cfg := d.cfg.Engine
	cfg.NeedsInitialState = d.cfg.Application.Snapshot != nil
	d.mu.Lock()
	recovered.State.Verification = d.verification
	recovered.State.Verification.MinSeedEntries = 0
	d.store.Store(store)
	d.engine = engine.New(cfg, &recovered.StoredState)
	d.engine.Restored()
	d.generation++
	d.timerAt = 0
	d.rebuilding = false
	d.publishVerification()
	d.corruption.Store(nil)
	d.mu.Unlock()
	d.writer.needsRebuild.Store(false)
	d.Step(d.startReadRound)
}
