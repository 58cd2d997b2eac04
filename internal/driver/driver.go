// Package driver connects an engine to a store, to links and to an application.
//
// It is a set of step functions, none of which starts a goroutine, reads a clock
// or waits for another. A node calls them from goroutines, and the simulator from
// its event queue, so both run the same code:
//
//	Step, Tick, Receive     feed the engine and dispatch its effects
//	Send, SendEntry         gather messages into batches
//	BeginWrite, FinishWrite the group commit
//	RunApplier              the application's callbacks
//	RunSnapshotter          snapshots, state checks and compaction
//	CatchUpServer           history for peers
//
// Each of the last four must be run by one goroutine at a time. All other methods
// are safe for concurrent use.
package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// Worker names a step function that a [Host] runs on request.
type Worker uint8

const (
	WorkerSender      Worker = iota // Step(nil)
	WorkerWriter                    // BeginWrite, then FinishWrite
	WorkerApplier                   // RunApplier
	WorkerSnapshotter               // RunSnapshotter
	WorkerCount
)

// Host is what a driver needs from its environment. The methods must not block or
// call the driver, since most are called under its lock.
type Host interface {
	// Now reads a monotonic clock, which is always positive.
	Now() time.Duration
	// Wake asks for one more run of a worker.
	Wake(Worker)
	// SetTimer asks for a call to OnTimer at the given time, in place of any earlier request.
	SetTimer(at time.Duration)
	// Go runs a task that may block on the disk.
	Go(task func())
	// OnEvent reports a protocol event, and OnProblem an error that the node survives.
	OnEvent(engine.Event)
	OnProblem(error)
}

// Link is a connection to one run of a peer. Its methods must not block.
type Link interface {
	Peer() clock.ProcessID
	Incarnation() uint64
	PeerTimeout() time.Duration
	// QueueFrame adds a frame to those that Flush will send.
	QueueFrame(frame wire.Frame, codec *wire.Codec)
	Flush()
	Close()
}

// Config describes a driver.
type Config struct {
	// ID is the identity for a new store.
	ID clock.ProcessID
	// Engine lacks the fields that depend on the store or the application.
	Engine       engine.Config
	FS           vfs.FS
	StoreOptions logstore.Options
	// MayQuarantine lets a corrupt store be replaced by an empty one for peers to refill.
	MayQuarantine bool
	// CheckStore, if set, may refuse the store.
	CheckStore func(*logstore.Recovered) error
	// RetainBytes is how much history to keep, and MaxFetchBytes bounds a response to a peer.
	RetainBytes, MaxFetchBytes uint64
	// RetainAge, unless 0, is how long to keep history.
	RetainAge   time.Duration
	Application Application
	Metrics     Metrics
	Host        Host
	// Trace, if set, sees the effects of each Flush before they are carried out.
	Trace func(*engine.Engine, *engine.Effects)
}

// Metrics receives measurements. They are made once for each batch, not each message.
type Metrics interface {
	ObserveApplied(messageCount uint64, bytes int)
	ObserveLatency(time.Duration)
	ObserveSync(time.Duration)
	ObserveSnapshot()
}

// Driver is one node without its goroutines.
type Driver struct {
	cfg  Config
	host Host
	// store is replaced only by a rebuild.
	store atomic.Pointer[logstore.Store]

	// mu guards the engine and the fields up to the blank line. Whichever goroutine
	// has an event runs the protocol itself, which saves a hand-off on every hop.
	// Nothing blocks under it.
	mu           sync.Mutex
	engine       *engine.Engine
	codec        wire.Codec
	links        map[clock.ProcessID]*peerLink
	timerAt      time.Duration
	verification membership.Verification
	rebuilding   bool
	generation   uint64 // how many rebuilds there have been

	batcher     batcher
	reads       readQueue
	writer      writer
	applier     applier
	snapshotter snapshotter

	ready, disputed atomic.Bool
	corruption      atomic.Pointer[error]
	// Changed fires when readiness or the view changes, and at each tick. Grown fires
	// when the history grows, and Applied when the application has advanced.
	Changed, Grown, Applied Signal

	stopOnce sync.Once
	stopped  chan struct{}
	err      error // set before stopped closes
}

// Open opens the store. The caller must then wake the applier and call Step.
func Open(cfg Config) (*Driver, error) {
	d := &Driver{cfg: cfg, host: cfg.Host, links: map[clock.ProcessID]*peerLink{}, stopped: make(chan struct{})}
	d.batcher.init(d)
	d.applier.init(d)
	d.snapshotter.driver = d
	d.cfg.StoreOptions.ValidateSnapshot = d.applier.validateSnapshot
	recovered, err := d.openStore()
	if err != nil {
		return nil, err
	}
	if err := d.startEngine(recovered); err != nil {
		_ = d.Store().Close()
		return nil, err
	}
	return d, nil
}

func (d *Driver) startEngine(recovered *logstore.Recovered) error {
	if d.cfg.CheckStore != nil {
		if err := d.cfg.CheckStore(recovered); err != nil {
			return err
		}
	}
	d.cfg.ID = recovered.State.Self.Process
	if err := d.discardDisputedSnapshots(recovered.State.Verification); err != nil {
		return err
	}
	app, cfg := &d.cfg.Application, d.cfg.Engine
	cfg.HasAppliedMessages = app.AppliedIndex > 0
	cfg.NeedsInitialState = app.Snapshot != nil && app.AppliedIndex == 0 && recovered.Metadata.Entries == 0 && recovered.State.Installed.IsZero()
	newest, hasSnapshot := d.Store().NewestSnapshot()
	cfg.SnapshotBytes = uint64(newest.Size)
	d.engine = engine.New(cfg, &recovered.StoredState)
	// Stored format 1 may lack a snapshot, and does not say if the application has digests.
	if app.Snapshot != nil && recovered.Metadata.Entries > 0 && (!hasSnapshot || recovered.State.FromFormat1) {
		d.engine.RequestCheckpoint()
	}
	d.publishVerification()
	return d.applier.planReplay(d.engine.State().AppliedEntries, cfg.NeedsInitialState, &recovered.Metadata.View)
}

// ID returns the node's ID, which comes from the store if that existed.
func (d *Driver) ID() clock.ProcessID { return d.cfg.ID }

// Store returns the current store. A rebuild closes it and opens another.
func (d *Driver) Store() *logstore.Store { return d.store.Load() }

// Ready reports whether the node can send and read.
func (d *Driver) Ready() bool { return d.ready.Load() && d.Err() == nil }

// Disputed reports whether the application's state is disputed, so that the node
// withholds every result and read.
func (d *Driver) Disputed() bool { return d.disputed.Load() }

// Report describes the engine.
func (d *Driver) Report() engine.Report {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.Report()
}

// ReportOrdering is [engine.Engine.ReportOrdering].
func (d *Driver) ReportOrdering(maxUpdates int) engine.OrderingReport {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.ReportOrdering(maxUpdates)
}

// FindNodeLacking is [engine.Engine.FindNodeLacking].
func (d *Driver) FindNodeLacking(capabilities []uint64) clock.ProcessID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.FindNodeLacking(capabilities)
}

// Done is closed when the driver stops.
func (d *Driver) Done() <-chan struct{} { return d.stopped }

// Err returns why the driver stopped, or nil while it runs.
func (d *Driver) Err() error {
	select {
	case <-d.stopped:
		return d.err
	default:
		return nil
	}
}

// Stop fails every pending send, and makes all later steps do nothing. Only the
// first err is kept.
func (d *Driver) Stop(err error) {
	d.stopOnce.Do(func() {
		d.err = err
		close(d.stopped)
		d.batcher.rejectNewSends(err)
		d.batcher.failPending(err, true)
	})
}
