package lock

import "errors"

var (
	// ErrBusy means that [Client.TryAcquire] could not be granted at once.
	ErrBusy = errors.New("the lock is taken")
	// ErrLost means that a lease expired, or may have, while it held or awaited
	// its lock. Another lease may hold the lock now.
	ErrLost = errors.New("the lease is lost")
	// ErrReleased is the cause of a lease's context after [Lease.Release].
	ErrReleased = errors.New("the lease was released")
	// ErrFenced means that a guarded command or a fenced write was rejected,
	// because its token no longer holds the lock. It changed nothing.
	ErrFenced = errors.New("the token no longer holds the lock")
	// ErrInvalid means that a name, ID, owner or TTL is outside its limits.
	ErrInvalid = errors.New("invalid lock request")
	// ErrFull means that the table has [MaxLeases] leases.
	ErrFull = errors.New("the lock table is full")
	// ErrUnavailable means that no node responded.
	ErrUnavailable = errors.New("the lock service is unavailable")
	// ErrClosed means that the [Client] or [Service] was closed.
	ErrClosed = errors.New("the lock client or service is closed")
)
