package replica

import (
	"cmp"
	"context"
	"errors"

	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/tomcast"
)

// This file holds every use of the node that goes beyond its documented API.

// reservedNode is a node that sends only the replica's commands.
type reservedNode struct {
	*tomcast.Node
	internals *nodeaccess.Internals[tomcast.Pending, tomcast.Key, tomcast.Receipt]
}

// openNode opens the node into r.node, with cfg's callbacks already set.
func (r *base[S]) openNode(cfg tomcast.Config) error {
	options := nodeaccess.GetOptions(&cfg)
	options.Reserved = true
	options.Capabilities = r.core.Capabilities()
	node, err := tomcast.Open(cfg)
	if err != nil {
		return err
	}
	r.node = reservedNode{Node: node, internals: nodeaccess.GetInternals(node)}
	return nil
}

// isInCallback reports whether the caller runs in one of the node's callbacks.
func (n reservedNode) isInCallback() bool { return n.internals.IsInCallback() }

// waitUntilStateIsReadable waits for the stored state to replace the one passed to
// Open, which needs only the local disk. It fails while the state is disputed.
func (n reservedNode) waitUntilStateIsReadable() error {
	d := n.internals.Driver
	select {
	case <-d.Restored():
	default:
		if n.isInCallback() {
			return tomcast.ErrInCallback
		}
		select {
		case <-d.Restored():
		case <-d.Done():
			return d.Err()
		}
	}
	if d.Disputed() {
		return cmp.Or(d.Err(), tomcast.ErrDisputed)
	}
	return nil
}

var canceledContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// isSendComplete reports, without blocking, whether the node has the outcome of a send.
func isSendComplete(pending tomcast.Pending) bool {
	_, err := pending.Wait(canceledContext)
	return isFinalOutcome(err)
}

// isFinalOutcome is false for the errors that only say why Wait did not wait.
func isFinalOutcome(err error) bool {
	return !errors.Is(err, context.Canceled) && !errors.Is(err, tomcast.ErrInCallback)
}
