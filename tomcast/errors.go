package tomcast

import (
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// Every error from a send matches exactly one of these three with errors.Is,
// and its cause as well.
var (
	// ErrNotSent means that this try will never be delivered anywhere.
	ErrNotSent = driver.ErrNotSent
	// ErrOutcomeUnknown means that the message may yet be delivered, or may
	// have been. Only a retry with the same [Key] is safe.
	ErrOutcomeUnknown = driver.ErrOutcomeUnknown
	// ErrResultUnavailable means that the message was delivered, in a range
	// of history that this node skipped by loading a snapshot.
	ErrResultUnavailable = driver.ErrResultUnavailable
)

// Causes of a failed call.
var (
	ErrConfig      = errors.New("bad configuration")
	ErrClosed      = errors.New("the node is closed")
	ErrTooLarge    = errors.New("too large")
	ErrNoView      = errors.New("this node is not in a working view")
	ErrObserver    = errors.New("an observer only follows the group")
	ErrInCallback  = errors.New("a callback cannot wait for its own node")
	ErrKeyConflict = driver.ErrKeyConflict
	ErrKeyExpired  = driver.ErrKeyExpired
	ErrKeyLimit    = driver.ErrKeyLimit
	ErrMembership  = driver.ErrMembership
	// ErrDisputed means that a voter's state differs from this node's, which answers
	// nothing until a majority has confirmed its own.
	ErrDisputed = errors.New("this node's state is disputed")
	// ErrLocked means that another node has the directory open.
	ErrLocked = vfs.ErrLocked
)

// Reasons for which a node stops or does not open. See [Node.Err].
var (
	// ErrStorage is a failed read, write or sync. Repair the disk and open the node again.
	ErrStorage = driver.ErrStorage
	// ErrCorrupt is corruption in a file, named with its offset.
	ErrCorrupt = wal.ErrCorrupt
	// ErrFormat is a file or backup from a newer version.
	ErrFormat = wal.ErrFormat
	// ErrApplication is a panic or error in a callback.
	ErrApplication = driver.ErrApplication
	// ErrBeyondHistory means that [Config.Applied] or a reader is above the
	// group's last index, at one that a recovery lost, or from another group.
	ErrBeyondHistory = engine.ErrBeyondHistory
	// ErrForked means that this node's history is not the group's.
	ErrForked = engine.ErrForked
	// ErrDiverged means that the application computed another state than its peers.
	ErrDiverged = engine.ErrDiverged
	// ErrRemoved means that this node was removed. An empty directory joins as a new store.
	ErrRemoved = engine.ErrRemoved
)

// KeyConflictError matches [ErrKeyConflict]. Its field Index is where the key's first
// message was delivered.
type KeyConflictError = driver.KeyConflictError

// DroppedError reports a request for history that has been compacted away.
type DroppedError struct {
	// After is the index after which history was requested, and Resume the lowest
	// after which there is some.
	After, Resume uint64
}

func (e *DroppedError) Error() string {
	return fmt.Sprintf("messages %d to %d are no longer kept: history resumes after index %d", e.After+1, e.Resume, e.Resume)
}

func newConfigError(field, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %w", ErrConfig, field, fmt.Errorf(format, args...))
}
