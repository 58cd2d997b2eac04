package replica

import (
	"context"
	"fmt"

	"github.com/tomcast/tomcast/tomcast"
)

// viewVersion is the AppVersion of the last delivered view. A sender waits until
// it reaches the command's MinVersion. An older member may still join before the
// command is ordered, so the state machine checks the version again on delivery.
type viewVersion struct {
	version    uint32
	superseded chan struct{} // closed when the next view is delivered
}

func newViewVersion(version uint32) *viewVersion {
	return &viewVersion{version: version, superseded: make(chan struct{})}
}

func (r *base[S]) publishViewVersion(version uint32) {
	previous := r.viewVersion.Swap(newViewVersion(version))
	close(previous.superseded)
}

func (r *base[S]) waitForVersion(ctx context.Context, minVersion uint32) error {
	if minVersion > r.config.AppVersion {
		return fmt.Errorf("%w: %d, and this replica's Config.AppVersion is %d", ErrVersion, minVersion, r.config.AppVersion)
	}
	for view := r.viewVersion.Load(); view.version < minVersion; view = r.viewVersion.Load() {
		if r.node.isInCallback() {
			return fmt.Errorf("%w: %w", ErrVersion, tomcast.ErrInCallback)
		}
		select {
		case <-view.superseded:
		case <-r.node.Done():
			return r.node.Err()
		case <-ctx.Done():
			err := r.node.WaitReady(ctx)
			if err != nil {
				return err // the node has no view, and err gives the reason
			}
			return fmt.Errorf("%w: %d, and the oldest member has %d: %w", ErrVersion, minVersion, view.version, ctx.Err())
		}
	}
	return nil
}
