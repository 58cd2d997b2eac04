package tomcast

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/driver"
)

// waitUntil waits for a condition, which it checks whenever signal fires.
func (n *Node) waitUntil(ctx context.Context, signal *driver.Signal, condition func() bool) error {
	for {
		next := signal.Next()
		if condition() {
			return nil
		}
		if err := n.await(ctx, next, n.Done()); err != nil {
			return err
		}
	}
}

// await waits for an event. stopped may be nil if stopping triggers the event.
func (n *Node) await(ctx context.Context, event, stopped <-chan struct{}) error {
	alarm := n.guard.getAlarm()
	for {
		select {
		case <-event:
			return nil
		case <-stopped:
			return n.Err()
		case <-ctx.Done():
			return ctx.Err()
		case <-alarm:
			if getGoroutineID() == n.guard.applierID.Load() {
				return ErrInCallback
			}
			alarm = nil // this goroutine is not the callback's
		}
	}
}

// wrapWithWaitReason adds the reason for the wait to an error that is ctx's own.
func (n *Node) wrapWithWaitReason(ctx context.Context, err error) error {
	if err == nil || !errors.Is(err, ctx.Err()) {
		return err
	}
	waiting := n.Status().Waiting
	switch {
	case waiting == nil:
		return err
	case n.driver.Disputed():
		return fmt.Errorf("%w: %w (%v): %w", ErrDisputed, ErrNoView, waiting, err)
	}
	return fmt.Errorf("%w (%v): %w", ErrNoView, waiting, err)
}

// blockedTicks is how long a callback must block before waiters check whether they are
// in it. One tick would mistake a busy machine for that, and then load it further.
const blockedTicks = 3

// callbackGuard frees a callback that waits for its own node. Finding out which
// goroutine is calling takes microseconds, so waiters do it only while a callback
// has been blocked for blockedTicks.
type callbackGuard struct {
	applierID, snapshotterID atomic.Uint64 // goroutine IDs
	isBlocked                atomic.Bool
	alarm                    driver.Signal

	// Only the ticker uses these.
	lastStepCount  uint64
	unchangedTicks int
}

var closedChannel = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

// getAlarm returns a channel that is closed once a callback is blocked.
func (g *callbackGuard) getAlarm() <-chan struct{} {
	alarm := g.alarm.Next()
	if g.isBlocked.Load() {
		return closedChannel
	}
	return alarm
}

// tick takes the value of [driver.Driver.ApplierSteps].
func (g *callbackGuard) tick(stepCount uint64) {
	g.unchangedTicks++
	if stepCount%2 == 0 || stepCount != g.lastStepCount {
		g.unchangedTicks = 0
	}
	g.lastStepCount = stepCount
	g.isBlocked.Store(g.unchangedTicks >= blockedTicks)
	if g.isBlocked.Load() {
		g.alarm.Fire()
	}
}

func (g *callbackGuard) isInCallback() bool {
	id := getGoroutineID()
	return id == g.applierID.Load() || id == g.snapshotterID.Load()
}

// getGoroutineID reads N from the "goroutine N [running]" that heads a stack trace.
func getGoroutineID() uint64 {
	var buffer [40]byte
	fields := bytes.Fields(buffer[:runtime.Stack(buffer[:], false)])
	id, _ := strconv.ParseUint(string(fields[1]), 10, 64)
	return id
}
