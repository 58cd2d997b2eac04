package sim

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/tomcast/order"
)

var errPowerCut = errors.New("power cut")

// machine is a computer with a disk. It outlives the runs of its process.
type machine struct {
	id             clock.ProcessID
	mode           wire.Mode
	clockRate      float64
	wallClockError time.Duration
	host           *Host // nil while it is down
	runCount       int
	isStopped      bool // by the operator

	disk      *vfs.Mem
	self      membership.Voter // zero after a wipe
	hasJoined bool             // its disk has held a view's entry
	// spareDisk was taken out of it, and diskCopy is an earlier copy of its disk.
	spareDisk, diskCopy savedDisk
	// hasBitRot and isRolledBack permit the loss of the store's vote.
	hasBitRot, isRolledBack bool

	// Steady slowness, added to every delay of its kind.
	extraDiskDelay, extraApplyDelay, extraLinkDelay time.Duration
}

type savedDisk struct {
	disk *vfs.Mem
	self membership.Voter
}

// Host is one run of a node. It is the [driver.Host] that package tomcast is in
// production, with events in place of goroutines.
type Host struct {
	*machine
	sim         *simulation
	run         int
	incarnation uint64
	isDead      bool
	frozenUntil time.Duration

	driver    *driver.Driver
	installed membership.View
	isMember  bool
	links     []*endpoint // by peer
	// linkSerials holds the serial number of the newest connection to each peer.
	linkSerials []int
	timerSerial int

	// isScheduled is set from a worker's Wake until it starts to run.
	isScheduled                         [driver.WorkerCount]bool
	isWriting                           bool
	diskStalledUntil, applyStalledUntil time.Duration
	isDiskHung, isApplyHung             bool

	application
	workload
}

func (s *simulation) start(m *machine) {
	if m.host != nil || m.isStopped {
		return
	}
	m.runCount++
	h := &Host{machine: m, sim: s, run: m.runCount, incarnation: s.rand.Uint64()}
	h.links = make([]*endpoint, len(s.machines)+1)
	h.linkSerials = make([]int, len(s.machines)+1)
	m.host = h
	var err error
	h.driver, err = driver.Open(h.buildConfig())
	if err != nil {
		h.exit(err)
		return
	}
	for _, peer := range s.machines {
		if peer != m && (peer.mode == wire.ModeVoter || m.mode == wire.ModeVoter) {
			s.network.dial(m, peer)
		}
	}
	h.After(time.Duration(s.rand.Int64N(int64(tickInterval))), h.tick)
	s.schedule(s.drawDelay(s.scenario.sendInterval), h, h.runClient)
	h.Wake(driver.WorkerApplier)
	h.Wake(driver.WorkerSender)
}

func (h *Host) buildConfig() driver.Config {
	s, c := h.sim, &h.sim.scenario
	cfg := driver.Config{
		ID: h.id,
		Engine: engine.Config{
			Incarnation: h.incarnation, Mode: h.mode, InMemory: c.store.Volatile, Rule: order.PostDated(), Timeout: Timeout,
			WindowBytes: c.windowBytes, CheckpointBytes: c.checkpointBytes, Rand: rand.New(rand.NewPCG(h.incarnation, 0)),
			UnixMicros: func() uint64 { return uint64((s.now + startUnixTime + h.wallClockError).Microseconds()) },
		},
		FS: h.disk, StoreOptions: c.store, MayQuarantine: h.hasBitRot, MaxFetchBytes: c.fetchBytes,
		CheckStore:  func(recovered *logstore.Recovered) error { s.oracle.checkOpened(h, recovered); return nil },
		Application: h.initApplication(), Metrics: noMetrics{}, Host: h,
		Trace: func(e *engine.Engine, effects *engine.Effects) { s.oracle.checkEffects(h, e, effects) },
	}
	if c.heldAcks {
		cfg.Engine.Rule = order.Held()
	}
	for _, m := range s.machines[:c.initialVoters] {
		cfg.Engine.ConfiguredPeers = append(cfg.Engine.ConfiguredPeers, m.id)
	}
	return cfg
}

type noMetrics struct{}

func (noMetrics) ObserveApplied(uint64, int)   {}
func (noMetrics) ObserveLatency(time.Duration) {}
func (noMetrics) ObserveSync(time.Duration)    {}
func (noMetrics) ObserveSnapshot()             {}

func (h *Host) tick() {
	h.driver.Tick(func(link driver.Link) bool { return link.(*endpoint).takeActivity() })
	h.After(tickInterval, h.tick)
}

// SetTimer implements [driver.Host].
func (h *Host) SetTimer(at time.Duration) {
	h.timerSerial++
	serial := h.timerSerial
	h.After(max(0, at-h.Now())+1, func() {
		if serial == h.timerSerial {
			h.driver.OnTimer()
		}
	})
}

// Go implements [driver.Host].
func (h *Host) Go(task func()) { h.sim.schedule(h.sim.drawDelay(h.sim.scenario.diskDelay), h, task) }

// OnEvent implements [driver.Host].
func (h *Host) OnEvent(event engine.Event) {
	if event.Kind == engine.EventViewEstablished && event.Cause == engine.CauseSlow {
		h.sim.counts[Exclusions]++
	}
	if h.sim.tracing {
		h.Logf("%s", describeEvent(event))
	}
}

// OnProblem implements [driver.Host].
func (h *Host) OnProblem(err error) { h.Logf("problem: %v", err) }

// Wake implements [driver.Host].
func (h *Host) Wake(worker driver.Worker) {
	if h.isScheduled[worker] {
		return
	}
	h.isScheduled[worker] = true
	s := h.sim
	switch worker {
	case driver.WorkerSender:
		s.schedule(0, h, func() {
			h.isScheduled[worker] = false
			h.driver.Step(nil)
		})
	case driver.WorkerWriter:
		if !h.isWriting {
			s.schedule(0, h, h.beginWrite)
		}
	case driver.WorkerApplier:
		s.schedule(max(0, h.applyStalledUntil-s.now)+s.drawDelay(s.scenario.applyDelay)+h.extraApplyDelay, h, h.runApplier)
	case driver.WorkerSnapshotter:
		s.schedule(s.drawDelay(s.scenario.diskDelay), h, func() {
			h.isScheduled[worker] = false
			h.driver.RunSnapshotter()
		})
	}
}

func (h *Host) beginWrite() {
	s := h.sim
	h.isScheduled[driver.WorkerWriter] = false
	h.isWriting = true
	ops := h.driver.BeginWrite()
	s.schedule(max(0, h.diskStalledUntil-s.now)+s.drawDelay(s.scenario.diskDelay)+h.extraDiskDelay, h, func() { h.finishWrite(ops) })
}

func (h *Host) finishWrite(ops []engine.StorageOp) {
	if h.isDiskHung {
		h.sim.schedule(tickInterval, h, func() { h.finishWrite(ops) })
		return
	}
	// The engine is notified of the write within FinishWrite, and only if it succeeds.
	h.sim.oracle.beginWrite(h, ops)
	h.driver.FinishWrite()
	h.sim.oracle.endWrite(h)
	h.isWriting = false
	if h.isScheduled[driver.WorkerWriter] {
		h.sim.schedule(0, h, h.beginWrite)
	}
}

func (h *Host) runApplier() {
	if h.isApplyHung {
		h.sim.schedule(tickInterval, h, h.runApplier)
		return
	}
	h.isScheduled[driver.WorkerApplier] = false
	h.driver.RunApplier()
	h.collectAnswers()
}

func (h *Host) exitIfStopped() {
	if err := h.driver.Err(); err != nil && !h.isDead {
		h.exit(err)
	}
}

// exit ends a run that has stopped or failed to start. It fails the simulation unless
// an injected fault explains err.
func (h *Host) exit(err error) {
	s := h.sim
	h.Logf("stops: %v", err)
	switch {
	case errors.Is(err, errPowerCut):
		h.crash(true)
		return
	case errors.Is(err, engine.ErrRemoved):
		s.oracle.getFacts(h.self).isRemoved = true
	case errors.Is(err, vfs.ErrNoSpace), errors.Is(err, vfs.ErrWriteback), errors.Is(err, wal.ErrCorrupt) && h.hasBitRot:
		s.counts[StorageFailures]++
	case errors.Is(err, engine.ErrDiverged) && h.machine == s.scenario.nondeterministic:
		s.counts[Divergences]++
		h.close()
	default:
		h.Failf("it stopped: %v", err)
	}
	h.crash(false)
}

// close is the end of an orderly shutdown.
func (h *Host) close() {
	if h.isWriting {
		h.driver.FinishWrite()
	}
	_ = h.driver.Close() // an injected fault may fail it, which is no worse than a crash
}

// crash ends the run, and starts another later.
func (h *Host) crash(isPowerCut bool) {
	s := h.sim
	s.counts[Crashes]++
	for _, link := range h.links {
		// A machine without power sends nothing, so its peers must time out.
		if link != nil && (!isPowerCut || s.withChance(0.5)) {
			link.signalClose(s.withChance(0.5))
		}
	}
	h.isDead = true
	h.host = nil
	h.disk.SetFault(nil)
	if isPowerCut {
		h.disk = h.disk.PowerCut(pick(s, nil, s.rand, s.rand))
	}
	if s.scenario.store.Volatile || s.oracle.getFacts(h.self).isRemoved {
		s.wipe(h.machine)
	}
	s.schedule(s.drawOutage(), nil, func() { s.start(h.machine) })
}

func (s *simulation) wipe(m *machine) {
	s.logf(m.id, "is wiped")
	s.counts[Wipes]++
	m.disk = vfs.NewMem()
	m.self = membership.Voter{}
	m.hasJoined = false
	m.hasBitRot = false
	m.isRolledBack = false
}
