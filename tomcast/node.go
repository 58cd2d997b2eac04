package tomcast

import (
	"context"
	crand "crypto/rand"
	"errors"
	"math/rand/v2"
	"slices"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/asynclog"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/mesh"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// nodeHandle is an alias, so that the field that embeds it is unexported.
type nodeHandle = nodeaccess.NodeHandle[nodeaccess.Internals[Pending, Key, Receipt]] //nolint:unused // see the field

// Node is one node of a group. Its methods are safe for concurrent use.
type Node struct {
	nodeHandle //nolint:unused // package nodeaccess reaches it through its own unexported method

	cfg        Config
	isReserved bool
	fs         vfs.FS
	driver     *driver.Driver
	mesh       *mesh.Mesh
	links      linkTable
	scheduler  scheduler
	guard      callbackGuard
	metrics    *metrics
	logs       *asynclog.Queue

	finished chan struct{}
	closeErr error // set before finished closes
}

// Open starts a node and returns without waiting for its peers. Callbacks may
// begin before it returns.
func Open(cfg Config) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, isReserved: nodeaccess.GetOptions(&cfg).Reserved, finished: make(chan struct{})}
	n.cfg.Logger, n.logs = asynclog.Wrap(cfg.Logger) // the driver logs under its lock
	n.metrics = newMetrics(n)
	n.scheduler.init(n)
	if err := n.openResources(); err != nil {
		_ = n.releaseResources()
		return nil, err
	}
	*nodeaccess.GetInternals(n) = nodeaccess.Internals[Pending, Key, Receipt]{
		Driver: n.driver, IsInCallback: n.guard.isInCallback, Send: n.send, MulticastBatch: n.multicastBatch,
		FindNodeLacking: n.driver.FindNodeLacking,
	}
	n.scheduler.start()
	n.mesh.Start()
	go n.finish()
	n.driver.Step(nil)
	return n, nil
}

// openResources binds the port first if it can, so that a node that cannot start
// leaves no directory. A node without an ID has to read that from its store.
func (n *Node) openResources() error {
	incarnation := newRand().Uint64()
	steps := []func(uint64) error{n.openMesh, n.openDriver}
	if n.cfg.ID == 0 {
		slices.Reverse(steps)
	} else {
		n.setID(n.cfg.ID)
	}
	for _, step := range steps {
		if err := step(incarnation); err != nil {
			return err
		}
	}
	return n.metrics.register()
}

func (n *Node) setID(id clock.ProcessID) {
	n.cfg.ID = id
	n.cfg.Logger = n.cfg.Logger.With(zap.Uint32("node", uint32(id)))
}

func newRand() *rand.Rand {
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // it never fails
	return rand.New(rand.NewChaCha8(seed))
}

// ID returns the node's ID: [Config.ID], or the one that was generated in its place.
func (n *Node) ID() clock.ProcessID { return n.cfg.ID }

// WaitReady waits until the node can send and read: it is a member of a view or a
// follower that keeps up, and has its vote if it is to have one. If ctx ends first,
// the error says what it was waiting for.
func (n *Node) WaitReady(ctx context.Context) error {
	if n.driver.Ready() {
		return nil
	}
	return n.wrapWithWaitReason(ctx, n.waitUntil(ctx, &n.driver.Changed, n.driver.Ready))
}

// Ready reports whether WaitReady would return at once.
func (n *Node) Ready() bool { return n.driver.Ready() }

// Done is closed when the node stops, by Close or by a failure.
func (n *Node) Done() <-chan struct{} { return n.driver.Done() }

// Err returns why the node stopped, or nil while it runs. After a Close it is
// [ErrClosed].
func (n *Node) Err() error { return n.driver.Err() }

// Close waits briefly for queued messages to be delivered, leaves the view, and
// frees the port and the directory. The node keeps its vote. Close waits for a
// running callback, unless called from it, and may be called more than once.
func (n *Node) Close() error {
	isInCallback := n.guard.isInCallback()
	lastBatch := n.driver.RejectNewSends(ErrClosed)
	if lastBatch != nil && !isInCallback {
		ctx, cancel := context.WithTimeout(context.Background(), 2*n.cfg.Timeout)
		defer cancel()
		_ = n.await(ctx, lastBatch.Done(), nil)
	}
	n.driver.Step((*engine.Engine).Leave)
	n.driver.Stop(ErrClosed)
	if isInCallback {
		return nil
	}
	<-n.finished
	return n.closeErr
}

// finish frees everything once the node has stopped. The links close first, so
// that the group continues even if this node's disk or application hangs.
func (n *Node) finish() {
	defer close(n.finished)
	<-n.Done()
	if !errors.Is(n.Err(), ErrClosed) {
		n.cfg.Logger.Error("stopping", zap.Error(n.Err()))
	}
	n.driver.Step(nil) // waits for the step that stopped the node to queue its last frames
	_ = n.mesh.Close()
	n.scheduler.wait()
	n.metrics.unregister()
	n.closeErr = n.releaseResources()
}

func (n *Node) releaseResources() (err error) {
	if n.mesh != nil {
		_ = n.mesh.Close()
	}
	if n.driver != nil {
		n.driver.Stop(ErrClosed)
		err = n.driver.Close()
	}
	if n.fs != nil {
		err = errors.Join(err, n.fs.Close())
	}
	n.logs.Flush()
	return err
}
