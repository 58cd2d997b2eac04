package engine

import (
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/clock"
)

// Reasons for which an engine halts.
var (
	ErrForked        = errors.New("this node's history differs from the group's")
	ErrDiverged      = errors.New("this node's state differs from the other members'")
	ErrRemoved       = errors.New("this node has been removed from the group")
	ErrBeyondHistory = errors.New("the application is ahead of the group's history")
	// ErrRebuild asks the driver to quarantine the corrupt store, and to start a
	// new engine on an empty one.
	ErrRebuild = errors.New("the store is corrupt, and the group can refill it")

	errInvalidTransition = errors.New("internal error: invalid phase transition")
)

// Reasons for which [Engine.Recover] refuses.
var (
	ErrRecoverInView      = errors.New("this node is in an active view, so there is nothing to recover from")
	ErrRecoverEmpty       = errors.New("this node holds no history to recover")
	ErrRecoverUnavailable = errors.New("this node does not vote, is closing, or is installing a snapshot")
	ErrRecoverHasMajority = errors.New("a majority is still reachable, so there is nothing to recover from")
)

// Reasons for which a link is closed or a donor is replaced.
var (
	errStatusSender    = errors.New("its heartbeat names another node")
	errInvalidPlan     = errors.New("the view that it installs is not the one that it prepared")
	errWindowExceeded  = errors.New("it exceeds its send window")
	errEntryNotInView  = errors.New("its entry does not belong in this view")
	errEntryOutOfOrder = errors.New("its catch-up entry is not later than the last one delivered")
	errChunkOutOfOrder = errors.New("its snapshot chunk is not at the expected offset")
	errDonorRead       = errors.New("it cannot read its own files")
)

// DivergedError says where a node's state was found to be wrong.
type DivergedError struct {
	Index uint64
	// Majority lists the voters that agree on another state. It is empty if no
	// majority agrees on any.
	Majority []clock.ProcessID
}

func (d *DivergedError) Error() string {
	if len(d.Majority) == 0 {
		return fmt.Sprintf("%v at index %d, where no majority agrees", ErrDiverged, d.Index)
	}
	return fmt.Sprintf("%v at index %d, where nodes %v agree", ErrDiverged, d.Index, d.Majority)
}

func (d *DivergedError) Unwrap() error { return ErrDiverged }
