// Package fence keeps a lock's former holder from writing to a resource outside
// the group, however long that holder was paused.
//
// Rejecting writes whose token is below the last one written is not enough. The
// old holder usually writes first, and the new one then overwrites that with a
// value computed from an earlier read. So the token is stamped on the resource
// atomically with the read, and a write succeeds only if the stamp is unchanged.
//
// A fence gives safety, not liveness: if the work always outlasts the lease and
// others are waiting, every write is rejected.
package fence

import (
	"context"
	"time"

	"github.com/tomcast/tomcast/replica/lock"
)

// Resource is a value that is stored with a stamp. Each method must be atomic at the
// resource, and every writer of the value must use them.
type Resource[T any] interface {
	// Read sets the stamp to token and returns the value. If the stamp is higher
	// it changes nothing, and returns [lock.ErrFenced].
	Read(ctx context.Context, token uint64) (T, error)
	// Write stores the value if the stamp is token, or returns [lock.ErrFenced].
	Write(ctx context.Context, token uint64, value T) error
}

// Update waits for a lock, reads the resource, and writes the value that change returns.
// No other update comes between that read and that write. If one would have, the
// error matches [lock.ErrFenced], nothing is written, and Update may be called
// again. If change fails, Update returns its error and writes nothing.
//
// The context given to change ends when the lease is lost. If change still succeeds,
// the write is attempted, since the stamp decides and the clock does not.
func Update[T any](ctx context.Context, locks *lock.Client, name string, ttl time.Duration, r Resource[T], change func(context.Context, T) (T, error)) error {
	written := false
	err := locks.Do(ctx, name, ttl, func(leaseCtx context.Context, guard lock.Guard) error {
		oldValue, err := r.Read(leaseCtx, guard.Token)
		if err != nil {
			return err
		}
		newValue, err := change(leaseCtx, oldValue)
		if err != nil {
			return err
		}
		err = r.Write(ctx, guard.Token, newValue)
		written = err == nil
		return err
	})
	if written {
		return nil
	}
	return err
}
