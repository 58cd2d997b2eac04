package tomcast

import (
	"context"
	"errors"
	"io"
)

// Barrier returns once this node has applied every message that any node had
// delivered when it was called. Reading the application's state after it is
// linearizable. It takes one round trip, or two at a follower, and no disk write.
func (n *Node) Barrier(ctx context.Context) error {
	return n.wrapWithWaitReason(ctx, n.await(ctx, n.driver.BeginRead(), n.Done()))
}

// AppliedIndex returns an index up to which the application has applied every message. It
// advances after each batch, so the state may already include a few later ones.
func (n *Node) AppliedIndex() uint64 { return n.driver.AppliedIndex() }

// WaitApplied returns once this node has applied the message at index. With the index
// of a write or a read at another node, it lets a client read here what it has
// already seen there, without a round trip. If a recovery lost that message, the error is
// [ErrBeyondHistory], or a [*DroppedError] once the history that would show it is gone.
func (n *Node) WaitApplied(ctx context.Context, index uint64) error {
	isApplied := func() bool { return n.driver.AppliedIndex() >= index && !n.driver.Disputed() }
	if err := n.waitUntil(ctx, &n.driver.Applied, isApplied); err != nil {
		return n.wrapWithWaitReason(ctx, err)
	}
	return n.checkNotLost(index)
}

// checkNotLost fails for an index that a recovery skipped, or may have.
func (n *Node) checkNotLost(index uint64) error {
	base, end := n.driver.Store().Bounds()
	if index == 0 || end.Index == end.Messages || index >= n.driver.Report().View.RecoveredMicros {
		return nil
	}
	if index < base.Index && base.Index == base.Messages {
		return nil // every recovery came later
	}
	if _, err := n.History(index).Next(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
