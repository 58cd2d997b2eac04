package replica

import (
	"context"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/tomcast"
)

// hasFullSupport reports, cheaply, whether every command is known to be decodable by
// every connected node. It is true except during an upgrade, and just after a change.
func (r *base[S]) hasFullSupport() bool {
	invalidated := r.fullSupport.Load()
	if invalidated == nil {
		return false
	}
	select {
	case <-*invalidated:
		return false
	default:
		return true
	}
}

// waitForFeatures waits until every connected node has the features of a command.
// listFeatures takes as long as an encoding, so it is called only if some node differs.
func (r *base[S]) waitForFeatures(ctx context.Context, listFeatures func() []canonical.Feature) error {
	for {
		changed := r.node.internals.Driver.Changed.Next()
		isDecided, reason := r.checkFeatures(changed, listFeatures)
		switch {
		case isDecided && reason == nil:
			return nil
		case r.node.isInCallback() && reason == nil:
			return nil // the view that it lacks may need this goroutine
		case r.node.isInCallback():
			return fmt.Errorf("%w: %w", reason, tomcast.ErrInCallback)
		}
		select {
		case <-changed:
		case <-r.node.Done():
			return r.node.Err()
		case <-ctx.Done():
			if reason != nil {
				return fmt.Errorf("%w: %w", reason, ctx.Err())
			}
			err := r.node.WaitReady(ctx)
			if err != nil {
				return err // it says why the node has no view
			}
		}
	}
}

// checkFeatures returns the reason to hold a command back, if there is one. Without a
// view, the connected nodes are not those that will get the command, so only the last
// check in a view can decide.
func (r *base[S]) checkFeatures(changed <-chan struct{}, listFeatures func() []canonical.Feature) (isDecided bool, reason error) {
	wasReady := r.node.Ready()
	isFullySupported := r.node.internals.FindNodeLacking(r.core.Capabilities()) == 0
	if !isFullySupported {
		r.fullSupport.Store(nil)
		reason = r.findUnsupportedFeature(listFeatures())
	}
	if !wasReady || !r.node.Ready() {
		return r.fullSupport.Load() != nil, reason
	}
	if isFullySupported {
		r.fullSupport.Store(&changed)
	}
	return true, reason
}

func (r *base[S]) findUnsupportedFeature(features []canonical.Feature) error {
	hashes := make([]uint64, len(features))
	for i, feature := range features {
		hashes[i] = feature.Hash
	}
	slices.Sort(hashes)
	if r.node.internals.FindNodeLacking(hashes) == 0 {
		return nil
	}
	for _, feature := range features {
		id := r.node.internals.FindNodeLacking([]uint64{feature.Hash})
		if id != 0 {
			return fmt.Errorf("%w: node %d cannot decode %s", ErrVersion, id, feature.Description)
		}
	}
	return nil // that node has disconnected
}
