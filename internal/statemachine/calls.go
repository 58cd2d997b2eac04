package statemachine

import (
	"fmt"
	"sync"

	"github.com/tomcast/tomcast/tomcast"
)

// NoCall is the call ID of a command whose result goes to no [Call].
const NoCall = 0

var errSkippedBySnapshot = fmt.Errorf("%w: a snapshot replaced the range that contains the command", tomcast.ErrResultUnavailable)

// SendTracker follows the message that carries a call's command.
type SendTracker interface {
	// IsComplete reports, without blocking, whether the message can no longer be
	// passed to Deliver at this node.
	IsComplete() bool
}

// Call receives the result of one unkeyed command that this node sent.
type Call[R any] struct {
	result R
	// err is nil only if result is set. A pointer keeps the call, which every
	// command allocates, in a smaller size class.
	err *error
}

// Result returns the command's result. The node must first have reported the
// message as ordered, which also synchronizes the caller with Deliver.
func (c *Call[R]) Result() (R, error) {
	if c.err != nil {
		return c.result, *c.err
	}
	return c.result, nil
}

// anyCall is a *[Call] with any result type.
type anyCall interface{ setError(*error) }

func (c *Call[R]) setError(err *error) { c.err = err }

// OpenCall registers call, which must be zero, and returns the ID to encode its
// command with. The call stays registered until its command is delivered, until
// CancelCall, or until a Restore finds send complete.
func (m *Core[S]) OpenCall[R any](call *Call[R], send SendTracker) (callID uint64) {
	call.err = &errSkippedBySnapshot // unless a delivery replaces it
	return m.calls.add(openCall{call: call, send: send})
}

// CancelCall unregisters a call whose command was not sent.
func (m *Core[S]) CancelCall(callID uint64) { m.calls.remove(callID) }

// callTable holds this node's calls in flight. The node's backpressure bounds it.
type callTable struct {
	mu     sync.Mutex
	lastID uint64
	// lastIDAtRestore is lastID at the previous restore, which skipped no later call.
	lastIDAtRestore uint64
	byID            map[uint64]openCall
}

type openCall struct {
	call anyCall
	send SendTracker
}

func (t *callTable) add(call openCall) (callID uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	t.byID[t.lastID] = call
	return t.lastID
}

// remove returns the call that it removed, or nil if callID is unknown.
func (t *callTable) remove(callID uint64) anyCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := t.byID[callID].call
	delete(t.byID, callID)
	return call
}

// removeCompleted runs at each restore. It drops the calls whose commands an
// earlier restore skipped, which no delivery will remove.
func (t *callTable) removeCompleted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for callID, call := range t.byID {
		if callID <= t.lastIDAtRestore && call.send.IsComplete() {
			delete(t.byID, callID)
		}
	}
	t.lastIDAtRestore = t.lastID
}
