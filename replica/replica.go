package replica

import (
	"context"
	"iter"

	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

var (
	// ErrType means that a state, command or result would not survive encoding.
	// The error names the field.
	ErrType = statemachine.ErrType
	// ErrVersion means that a command was not applied anywhere, because a connected
	// node is too old for it. It comes with [tomcast.ErrNotSent].
	ErrVersion = statemachine.ErrVersion
	// ErrUndecodable is why a replica stops at a command or snapshot that it does
	// not understand. It resumes there when opened with code that does.
	ErrUndecodable = statemachine.ErrUndecodable
	// ErrRefused matches every error that a [Service]'s handler returned, and no other.
	ErrRefused = statemachine.ErrRefused
)

// Replica is one node's copy of a state S, which takes commands C and gives
// results R. Its methods are safe for concurrent use. For several command types,
// use a [Service].
type Replica[S, C, R any] struct {
	base[S]
	commandType *statemachine.CommandType[S, C, R]
}

// Open starts a replica of state, which from now on may be accessed only through
// the replica. It does not wait for peers.
//
// The initial voters must pass equal states. The group stores that state when it
// bootstraps, and afterwards the stored state replaces the one passed to Open.
//
// cfg.Deliver and cfg.OnView, if set, are called after the state has applied the
// message or view. Applied, AcceptGaps, Snapshot, Restore, NextDeadline and OnTimer
// must be left unset.
func Open[S, C, R any, M interface {
	*S
	Machine[C, R]
}](cfg tomcast.Config, state M) (*Replica[S, C, R], error) {
	coreConfig, err := newCoreConfig(cfg, (*S)(state))
	if err != nil {
		return nil, err
	}
	machine, err := statemachine.New[S, C, R](coreConfig, state)
	if err != nil {
		return nil, err
	}
	r := &Replica[S, C, R]{commandType: machine.Command}
	err = r.open(cfg, machine.Core)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Submit has every replica apply a command, and returns the result once this one
// has. An error matches one of [tomcast.ErrNotSent], [tomcast.ErrOutcomeUnknown]
// and [tomcast.ErrResultUnavailable].
func (r *Replica[S, C, R]) Submit(ctx context.Context, command C) (result R, err error) {
	result, _, err = r.submit(ctx, tomcast.Key{}, r.commandType, command)
	return result, err
}

// SubmitWithReceipt is Submit that also returns the receipt, with the command's index.
func (r *Replica[S, C, R]) SubmitWithReceipt(ctx context.Context, command C) (R, tomcast.Receipt, error) {
	return r.submit(ctx, tomcast.Key{}, r.commandType, command)
}

// SubmitOnce is Submit for a command that is applied at most once, however often
// and at whichever replicas it is tried. Every attempt returns the first result, for
// as long as the group has the key and [MaxResultBytes] allows. The same key with
// another command is [tomcast.ErrKeyConflict]. An empty key is no key.
func (r *Replica[S, C, R]) SubmitOnce(ctx context.Context, key tomcast.Key, command C) (result R, err error) {
	result, _, err = r.submit(ctx, key, r.commandType, command)
	return result, err
}

// SubmitOnceWithReceipt is SubmitOnce that also returns the receipt, whose Repeat
// says whether the key had been used.
func (r *Replica[S, C, R]) SubmitOnceWithReceipt(ctx context.Context, key tomcast.Key, command C) (R, tomcast.Receipt, error) {
	return r.submit(ctx, key, r.commandType, command)
}

// Send is Submit without the wait for the result. One goroutine's commands are applied
// in the order in which it sent them. Send blocks for backpressure, and until it knows
// that the other nodes can decode the command, which at first needs a view.
func (r *Replica[S, C, R]) Send(ctx context.Context, command C) (Pending[R], error) {
	return r.send(ctx, r.commandType, command)
}

// Feed yields the commands after an index, in order, each once this replica has applied
// it, and then waits for more. It holds nothing back, and the loop may call the replica.
//
// It ends only with an error: ctx's, the node's, or a [*tomcast.DroppedError] if this
// replica no longer keeps the next command.
func (r *Replica[S, C, R]) Feed(ctx context.Context, after uint64) iter.Seq2[Event[C], error] {
	return r.readFeed[C](ctx, after)
}
