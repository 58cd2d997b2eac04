package lock

import (
	"context"

	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// Machine is a state machine that keeps locks beside its own state, so that it
// can accept a command only while the command's [Guard] holds.
type Machine[C, R any] interface {
	replica.Machine[C, R]
	// LockTable returns the machine's table, which is part of its state.
	LockTable() *Table
	// LockCommand wraps a lock command in one of the machine's own, which Apply
	// must pass to [Table.Apply]. It must not access the state.
	LockCommand(Command) C
}

// Replica is a replica of a [Machine].
type Replica[S, C, R any] struct {
	*replica.Replica[S, C, R]
	Locks *Service
}

// OpenReplica is [replica.Open] for a machine with locks. It serves them, and
// passes each view to the table.
func OpenReplica[S, C, R any, M interface {
	*S
	Machine[C, R]
}](cfg tomcast.Config, state M) (*Replica[S, C, R], error) {
	shared := state.LockTable().getShared()
	cfg.OnView = chainViewFuncs(func(v tomcast.View) {
		table := state.LockTable()
		table.reattachShared(shared) // OnView follows every restore
		table.ApplyView(v)
	}, cfg.OnView)
	r, err := replica.Open[S, C, R](cfg, state)
	if err != nil {
		return nil, err
	}
	service, err := startService(r.Node(), cfg, shared, func(ctx context.Context, c Command) error {
		_, err := r.Submit(ctx, state.LockCommand(c))
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Replica[S, C, R]{r, service}, nil
}

// Close closes the service and the replica.
func (r *Replica[S, C, R]) Close() error {
	r.Locks.Close()
	return r.Replica.Close()
}
