package tomcast

import (
	"context"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
)

// Checkpoint has every node take a snapshot at one point in the order, as they
// otherwise do every [Config.SnapshotBytes], and returns once this node's is stored.
// If the application refuses the snapshot, the error matches [ErrApplication].
func (n *Node) Checkpoint(ctx context.Context) error {
	if n.guard.isInCallback() {
		return ErrInCallback
	}
	isIdle := func() bool {
		isBusy, _ := n.driver.SnapshotStatus()
		return !isBusy
	}
	for {
		if err := n.waitUntilSendable(ctx, 0); err != nil {
			return err
		}
		receipt, err := n.orderEntry(ctx, engine.Proposal{Kind: history.Checkpoint})
		if err != nil {
			return err
		}
		if err := n.waitUntil(ctx, &n.driver.Changed, isIdle); err != nil {
			return err
		}
		if newest, _ := n.driver.Store().NewestSnapshot(); !newest.Timestamp.Before(receipt.Timestamp) {
			return nil
		}
		if _, refusal := n.driver.SnapshotStatus(); refusal != nil {
			return refusal
		}
		// An earlier snapshot was still being written, so this one was skipped.
	}
}

// Release says that the application no longer needs the messages up to an index,
// and nor will any node that joins or returns. The node drops them in its own
// time, some tens of megabytes at once.
func (n *Node) Release(index uint64) { n.driver.Release(index) }
