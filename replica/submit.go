package replica

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

// MaxResultBytes, 64 MiB, bounds the encoded results of keyed commands that a
// replica keeps. A retry whose result has been evicted is still not applied again,
// and gets [tomcast.ErrResultUnavailable].
const MaxResultBytes = statemachine.MaxResultBytes

// submit sends a command, with key unless its name is empty, and waits for the result.
func (r *base[S]) submit[C, R any](ctx context.Context, key tomcast.Key, commandType *statemachine.CommandType[S, C, R], command C) (result R, receipt tomcast.Receipt, err error) {
	if key.Name != "" {
		return r.submitKeyed(ctx, key, commandType, command)
	}
	// Waiting for a view first turns a timeout without a majority into ErrNotSent.
	if !r.config.Observer {
		err = r.node.WaitReady(ctx)
		if err != nil {
			return result, receipt, wrapNotSent(err)
		}
	}
	pending, err := r.send(ctx, commandType, command)
	if err != nil {
		return result, receipt, err
	}
	return pending.WaitWithReceipt(ctx)
}

func (r *base[S]) submitKeyed[C, R any](ctx context.Context, key tomcast.Key, commandType *statemachine.CommandType[S, C, R], command C) (result R, receipt tomcast.Receipt, err error) {
	buffer, err := r.prepareCommand(ctx, commandType, command, statemachine.NoCall)
	if err != nil {
		return result, receipt, err
	}
	defer buffer.Release()
	receipt, err = r.node.internals.MulticastBatch(ctx, key, buffer.Payload)
	if err != nil {
		return result, receipt, err
	}
	result, err = commandType.FindKeyedResult(r.core, receipt.Index)
	return result, receipt, err
}

func (r *base[S]) send[C, R any](ctx context.Context, commandType *statemachine.CommandType[S, C, R], command C) (Pending[R], error) {
	call := new(pendingCall[R])
	callID := r.core.OpenCall(&call.Call, call)
	buffer, err := r.prepareCommand(ctx, commandType, command, callID)
	if err == nil {
		call.send, err = r.node.internals.Send(ctx, buffer.Payload)
		buffer.Release()
	}
	if err != nil {
		r.core.CancelCall(callID)
		return Pending[R]{}, err
	}
	call.isQueued.Store(true)
	return Pending[R]{call}, nil
}

// pendingCall pairs a call with the send of its command. The node completes the
// send only after delivering it, so Wait reads what the delivery wrote.
type pendingCall[R any] struct {
	statemachine.Call[R]
	send     tomcast.Pending
	isQueued atomic.Bool // send is set
}

// IsComplete implements [statemachine.SendTracker].
func (c *pendingCall[R]) IsComplete() bool { return c.isQueued.Load() && isSendComplete(c.send) }

// Pending is a command that Send has queued. It need not be waited for.
type Pending[R any] struct{ call *pendingCall[R] }

// Wait returns the result. If ctx ends first the command stays queued, and Wait
// may be called again.
func (p Pending[R]) Wait(ctx context.Context) (result R, err error) {
	result, _, err = p.WaitWithReceipt(ctx)
	return result, err
}

// WaitWithReceipt is Wait that also returns the receipt, with the command's index.
func (p Pending[R]) WaitWithReceipt(ctx context.Context) (result R, receipt tomcast.Receipt, err error) {
	if p.call == nil {
		return result, receipt, tomcast.ErrNotSent
	}
	receipt, err = p.call.send.Wait(ctx)
	if err != nil {
		return result, receipt, err
	}
	result, err = p.call.Result()
	return result, receipt, err
}

// prepareCommand encodes a command and waits until every connected node can decode it.
func (r *base[S]) prepareCommand[C, R any](ctx context.Context, commandType *statemachine.CommandType[S, C, R], command C, callID uint64) (*statemachine.CommandBuffer[C], error) {
	buffer, err := commandType.Encode(command, callID)
	if err != nil {
		return nil, wrapNotSent(err)
	}
	err = r.waitForVersion(ctx, buffer.MinVersion)
	if err == nil && !r.hasFullSupport() && !r.config.Observer {
		err = r.waitForFeatures(ctx, func() []canonical.Feature { return commandType.FindUsedFeatures(r.core, command) })
	}
	if err != nil {
		return nil, wrapNotSent(err)
	}
	return buffer, nil
}

func wrapNotSent(cause error) error { return fmt.Errorf("%w: %w", tomcast.ErrNotSent, cause) }
