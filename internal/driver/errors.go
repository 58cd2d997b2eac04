package driver

import (
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
)

// Package tomcast exports and documents these errors.
var (
	ErrNotSent           = errors.New("not sent")
	ErrOutcomeUnknown    = errors.New("outcome unknown")
	ErrResultUnavailable = errors.New("delivered, but the result is unavailable")
	ErrKeyConflict       = errors.New("the idempotency key was used for a different payload")
	ErrKeyExpired        = errors.New("the idempotency key may have been used and forgotten")
	ErrKeyLimit          = errors.New("the group holds as many unexpired idempotency keys as it can")
	ErrMembership        = errors.New("the voter set cannot be changed that way")
	ErrStorage           = errors.New("storage failed")
	ErrApplication       = errors.New("the application failed")
)

var (
	errSessionLost      = errors.New("this node fell too far behind to determine the outcome")
	errRebuilt          = errors.New("this node replaced its corrupt store meanwhile")
	errOnlyWrongState   = errors.New("the state diverged, and no confirmed snapshot is left to rebuild it from")
	errDisputedSnapshot = errors.New("this node's state is disputed, and it has no confirmed snapshot to send")
	errNoWrite          = errors.New("the Snapshot callback returned no Write function")
)

// SendError is a failed send.
type SendError struct {
	// Outcome is ErrNotSent or ErrOutcomeUnknown.
	Outcome, Cause error
}

func (e *SendError) Error() string   { return e.Outcome.Error() + ": " + e.Cause.Error() }
func (e *SendError) Unwrap() []error { return []error{e.Outcome, e.Cause} }

// KeyConflictError is a key that was used before, with another payload.
type KeyConflictError struct {
	// Index is where the key's first message was delivered.
	Index uint64
}

func (e *KeyConflictError) Error() string {
	return fmt.Sprintf("%v, which was delivered and applied at index %d", ErrKeyConflict, e.Index)
}

func (e *KeyConflictError) Unwrap() error { return ErrKeyConflict }

// NewNotSentError returns the error of an attempt that will never be delivered.
func NewNotSentError(cause error) error { return &SendError{ErrNotSent, cause} }

// NewUnknownError returns the error of an attempt that may be delivered.
func NewUnknownError(cause error) error { return &SendError{ErrOutcomeUnknown, cause} }

// newOutcomeError returns nil if the entry was delivered at a known index.
func newOutcomeError(outcome history.Outcome) error {
	switch outcome.Result {
	case history.Accepted, history.KeyRepeated:
		return nil
	case history.KeyConflict:
		return NewNotSentError(&KeyConflictError{Index: outcome.Index})
	case history.KeyLimit:
		return NewNotSentError(ErrKeyLimit)
	case history.KeyExpired:
		return NewUnknownError(ErrKeyExpired)
	case history.LastVoter:
		return NewNotSentError(fmt.Errorf("%w: that is the last voter", ErrMembership))
	case history.InSnapshot:
		return ErrResultUnavailable
	}
	return NewUnknownError(errSessionLost)
}

// LostIndexError says that a recovery lost the message at Index. It matches [engine.ErrBeyondHistory].
type LostIndexError struct {
	Index uint64
	// The recovery moved the index from LastKeptIndex to RecoveryIndex.
	LastKeptIndex, RecoveryIndex uint64
}

// NewLostIndexError describes a message that the given recovery entry lost.
func NewLostIndexError(index uint64, recovery history.Delivered) error {
	return &LostIndexError{Index: index, LastKeptIndex: recovery.First - 1, RecoveryIndex: recovery.After.Index}
}

func (e *LostIndexError) Error() string {
	return fmt.Sprintf("%v: message %d was lost when the group was recovered: discard all that came after index %d",
		engine.ErrBeyondHistory, e.Index, e.LastKeptIndex)
}

func (e *LostIndexError) Unwrap() error { return engine.ErrBeyondHistory }

// explainHalt adds what the operator can do about an engine's error.
func explainHalt(err error) error {
	if diverged, ok := errors.AsType[*engine.DivergedError](err); ok && len(diverged.Majority) == 0 {
		return fmt.Errorf("%w: applying a message must depend only on the state and that message; "+
			"correct the code and reopen the nodes, or run recover on the node whose state is to be kept", err)
	} else if ok {
		return fmt.Errorf("%w: applying a message must depend only on the state and that message; correct the code and reopen this node", err)
	}
	return err
}
