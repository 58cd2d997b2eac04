package replica

import (
	"io"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// Machine is a state that commands change. Its methods, and those of the optional
// interfaces below, run one at a time and never during a read. A panic in any
// stops the replica at that index, where it resumes once the code is fixed.
type Machine[C, R any] interface {
	// Apply may keep the command, and may return parts of the state: the caller
	// gets a copy.
	Apply(command C) R
}

// ViewApplier is a [Machine] that sees each view once, in order with the commands.
type ViewApplier interface{ ApplyView(tomcast.View) }

// MessageWatcher is a [Machine] that receives each command's message just before
// Apply. Index, GroupTime and Timestamp are the same everywhere. Replay is not, so it may
// decide on side effects but never on the state.
type MessageWatcher interface{ BeforeApply(tomcast.Message) }

// RestoreWatcher is a [Machine] that is notified when a snapshot has replaced its
// state, so that it can rebuild the fields that are not replicated. Those at the
// top level are left as they were, and deeper ones are zero.
type RestoreWatcher interface{ AfterRestore() }

// TimerHandler is a state that acts when a deadline passes. [Timers] keeps many deadlines.
type TimerHandler interface {
	// NextDeadline returns the earliest deadline, or the zero time if there is none. It
	// must be quick and must not change the state, since it may run during a read.
	NextDeadline() time.Time
	// OnTimer is called at the same index on every replica, before the first command
	// whose group time has reached the deadline. It must handle every deadline up to now.
	OnTimer(now time.Time)
}

// Snapshotter is a [Machine] that saves itself, and so may hold any types.
type Snapshotter interface {
	// Snapshot captures the state quickly, for writing while commands continue.
	// States are compared only if it sets Digest, and only between equal Schemas.
	Snapshot() (tomcast.Snapshot, error)
	// Restore replaces the state.
	Restore(io.Reader) error
}

// Versioned is a command that older replicas can decode but would apply differently.
// Submitting it waits until every connected node's [tomcast.Config.AppVersion] is at
// least MinVersion.
type Versioned interface{ MinVersion() uint32 }
