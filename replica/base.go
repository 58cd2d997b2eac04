package replica

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

// base is the part of a [Replica] and a [Service] that does not depend on command types.
type base[S any] struct {
	config      tomcast.Config // as passed to Open
	node        reservedNode
	viewVersion atomic.Pointer[viewVersion]
	// fullSupport is set if, when last checked in a view, every connected node could
	// decode all of this node's commands. The check holds until the channel is closed.
	fullSupport atomic.Pointer[<-chan struct{}]

	// stateMu is held exclusively by the node's callbacks, and shared by reads.
	stateMu sync.RWMutex
	core    *statemachine.Core[S]
}

// newCoreConfig validates the arguments of an Open.
func newCoreConfig[S any](cfg tomcast.Config, state *S) (statemachine.Config, error) {
	var problem string
	switch {
	case state == nil:
		problem = "the state is nil: pass a pointer to its initial value"
	case cfg.Snapshot != nil || cfg.Restore != nil:
		problem = "Snapshot: a replica takes its own: leave Snapshot and Restore unset, and let the state implement replica.Snapshotter"
	case cfg.NextDeadline != nil || cfg.OnTimer != nil:
		problem = "OnTimer: a replica's timers belong to its state: leave NextDeadline and OnTimer unset, and let the state implement replica.TimerHandler"
	case cfg.Applied != 0:
		problem = "Applied: a replica resumes from its snapshot: leave it 0, or use tomcast.Open for state in a database"
	case cfg.AcceptGaps:
		problem = "AcceptGaps: a replica needs every command: leave it unset"
	default:
		afterStep := nodeaccess.GetOptions(&cfg).AfterStep
		return statemachine.Config{ID: cfg.ID, AppVersion: cfg.AppVersion, CallIDBase: rand.Uint64() >> 1, AfterStep: afterStep}, nil
	}
	return statemachine.Config{}, fmt.Errorf("%w: %s", tomcast.ErrConfig, problem)
}

// open starts a node that drives core.
func (r *base[S]) open(cfg tomcast.Config, core *statemachine.Core[S]) error {
	r.config = cfg
	r.core = core
	r.viewVersion.Store(newViewVersion(0))

	cfg.Application = cmp.Or(cfg.Application, "replica")
	cfg.Deliver = r.deliverMessage
	cfg.OnView = r.deliverView
	cfg.Snapshot = r.takeSnapshot
	cfg.Restore = r.restoreSnapshot
	if core.HasTimer() {
		cfg.NextDeadline = core.NextDeadline
		cfg.OnTimer = r.fireTimer
	}
	return r.openNode(cfg)
}

// Node returns the node, for its status, membership and backups. It refuses to
// send, since a replica's history holds only commands.
func (r *base[S]) Node() *tomcast.Node { return r.node.Node }

// Close closes the node.
func (r *base[S]) Close() error { return r.node.Close() }
