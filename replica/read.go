package replica

import (
	"context"
	"errors"
	"runtime"

	"github.com/tomcast/tomcast/tomcast"
)

// Read calls read with a state that includes every command completed at any
// replica before the call. Commands wait meanwhile, so read should be quick. It
// must not change the state, keep references into it, or call the replica.
func (r *base[S]) Read(ctx context.Context, read func(state *S)) error {
	_, err := r.ReadWithIndex(ctx, read)
	return err
}

// ReadWithIndex is Read that also returns the index of the last command in the state.
// A feed from that index continues the state without a gap or a repeat.
func (r *base[S]) ReadWithIndex(ctx context.Context, read func(state *S)) (index uint64, err error) {
	err = r.node.Barrier(ctx)
	if err != nil {
		return 0, err
	}
	return r.ReadStaleWithIndex(read)
}

// ReadStale is Read without asking the group. It works in a minority, and may see a
// state of any age. It fails with [tomcast.ErrDisputed] while the state is disputed,
// and if the replica has stopped for another reason than Close.
func (r *base[S]) ReadStale(read func(state *S)) error {
	_, err := r.ReadStaleWithIndex(read)
	return err
}

// ReadStaleWithIndex is ReadStale that also returns the index of the last command in the state.
func (r *base[S]) ReadStaleWithIndex(read func(state *S)) (index uint64, err error) {
	err = r.node.waitUntilStateIsReadable()
	if err != nil {
		return 0, err
	}
	err = r.acquireReadLock()
	if err != nil {
		return 0, err
	}
	defer r.stateMu.RUnlock()
	err = r.node.Err()
	if err != nil && !errors.Is(err, tomcast.ErrClosed) {
		return 0, err
	}
	state, err := r.core.State()
	if err != nil {
		return 0, err
	}
	read(state)
	// The node's index trails the state during a batch, and leads it after a recovery.
	return max(r.core.LastIndex(), r.node.AppliedIndex()), nil
}

// WaitApplied returns once this replica has applied the command at index. A ReadStale
// then sees all that a submit or read with that index saw, at any replica.
func (r *base[S]) WaitApplied(ctx context.Context, index uint64) error {
	return r.node.WaitApplied(ctx, index)
}

// WaitUntil returns once condition is true of the state. It calls condition as Read calls
// its function, and again after each batch of commands or timers, so it may miss a state
// that a later command of the same batch replaces. A feed misses nothing.
func (r *base[S]) WaitUntil(ctx context.Context, condition func(state *S) bool) error {
	err := r.node.Barrier(ctx)
	if err != nil {
		return err
	}
	for {
		applied := r.node.internals.Driver.Applied.Next()
		isTrue := false
		err = r.ReadStale(func(state *S) { isTrue = condition(state) })
		if isTrue || err != nil && !errors.Is(err, tomcast.ErrDisputed) {
			return err
		}
		select {
		case <-applied:
		case <-r.node.Done():
			return r.node.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// acquireReadLock fails instead of deadlocking if the caller holds the write lock.
// That check takes microseconds, longer than most commands, so it first yields.
func (r *base[S]) acquireReadLock() error {
	const yieldCount = 4
	for range yieldCount {
		if r.stateMu.TryRLock() {
			return nil
		}
		runtime.Gosched()
	}
	if r.node.isInCallback() {
		return tomcast.ErrInCallback
	}
	r.stateMu.RLock()
	return nil
}
