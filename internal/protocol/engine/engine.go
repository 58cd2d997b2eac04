// Package engine is one node's whole protocol as a deterministic state machine:
// ordering within a view, changing the view, and following from outside it.
//
// It has no I/O, goroutines or clock. A driver reports events through the exported
// methods, then calls [Engine.Flush] and carries out the [Effects]. Time
// decides only when to try something: no safety rule depends on it.
//
// [Engine] dispatches events to parts that own their state:
//
//	peerTable           the latest status of the other nodes
//	planner             which view to propose (pure functions)
//	viewChange          one attempt at a view, step by step
//	broadcaster         this node's entries, until they are delivered
//	catchUp             history taken from a donor
//	streamSet           history pushed to followers
//	readIndex           linearizable reads
//	healthMonitor       whether this node's disk and application keep up
//	stallDetector       whether another member delays the view
//	consistencyChecker  rolled-back stores and forked histories
//	stateChecker        application states that differ
//	groupClock          the time with which updates are stamped
//	syncTracker         what waits for the disk
//
// A file named *_events.go connects the part of that name to the others. To trace
// a message, start at ordering.go; for a view change, at viewchange_events.go.
package engine

import (
	"math/rand/v2"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/tomcast/order"
)

// TimeoutTicks is how many ticks make up the failure timeout.
const TimeoutTicks = 10

// Config is an engine's fixed settings.
type Config struct {
	// Incarnation is random for each run of a node.
	Incarnation uint64
	// ConfiguredPeers holds the IDs in the node's list of peers, sorted.
	ConfiguredPeers []clock.ProcessID
	Mode            wire.Mode
	// InMemory means that nothing is written but snapshots.
	InMemory   bool
	Rule       order.Rule
	AppVersion uint32
	// NeedsInitialState means that the application has only the state that it was
	// opened with, which a group's stored state replaces.
	NeedsInitialState bool
	// SnapshotBytes is the size of the newest stored snapshot.
	SnapshotBytes uint64
	// HasAppliedMessages means that the application has messages from before this
	// run, so that an empty group cannot be the one that it belongs to.
	HasAppliedMessages bool
	// Timeout is the failure timeout.
	Timeout time.Duration
	// WindowBytes bounds this node's updates that some member has yet to apply.
	WindowBytes uint64
	// CheckpointBytes is the least history between two checkpoints.
	CheckpointBytes uint64
	// CheckpointInterval, unless 0, is the longest that a message goes without a checkpoint.
	CheckpointInterval time.Duration
	// Capabilities holds the sorted hashes of what the application can decode.
	Capabilities []uint64
	// UnixMicros returns the wall clock.
	UnixMicros func() uint64
	Rand       *rand.Rand
	Trace      func(clock.Timestamp, order.Condition)
}

// Engine is one node. It is not safe for concurrent use.
type Engine struct {
	cfg         Config
	state       membership.State
	metadata    *history.Metadata
	quarantined bool
	applied     membership.Position
	ticks       int
	now         time.Duration

	// Only setPhase changes these three.
	phase      wire.Phase
	viewChange *viewChange // set in PhaseViewChange
	activeView *activeView // set in PhaseActive
	// undelivered is what this node holds of the installed view and has not
	// delivered. In PhaseActive the ordering core holds that instead.
	undelivered entryList
	// retired is [StoredState.RetiredEntries], until the history changes.
	retired entryList

	peers       peerTable
	proposer    proposerState
	broadcaster broadcaster
	catchUp     catchUp
	streams     streamSet
	reads       readIndex
	health      healthMonitor
	stalls      stallDetector
	throttle    catchUpThrottle
	consistency consistencyChecker
	stateCheck  stateChecker
	syncs       syncTracker
	heartbeat   heartbeatSchedule
	groupClock  groupClock
	appTimer    appTimer

	// wallOffset is this node's wall clock less its monotonic clock, at the last tick.
	wallOffset         time.Duration
	commonCapabilities []uint64

	// knownApplied is how far any node's application is known to have applied.
	knownApplied uint64
	// live is set once this run has caught up with an active view.
	live              bool
	starting, leaving bool
	// needsEvaluation means that something has happened that may call for a decision.
	needsEvaluation bool
	out             Effects
}

// New returns an engine that continues from stored state. It never resumes the
// view that it was in, because the others may have replaced it.
func New(cfg Config, stored *StoredState) *Engine {
	e := &Engine{
		cfg: cfg, state: stored.State, metadata: stored.Metadata, quarantined: stored.Quarantined,
		undelivered: stored.Undelivered, retired: stored.RetiredEntries, needsEvaluation: true,
	}
	if e.state.FromFormat1 {
		e.state.AppliedEntries = e.metadata.Entries
		e.state.Verification.ConfirmedEntries = e.metadata.Entries
		e.state.FromFormat1 = false
	}
	e.knownApplied = e.state.AppliedEntries
	e.commonCapabilities = cfg.Capabilities
	e.starting = !e.state.Installed.IsZero()
	e.peers = peerTable{state: &e.state, incarnation: cfg.Incarnation}
	e.proposer.cause = CauseStart
	e.broadcaster = broadcaster{windowBytes: cfg.WindowBytes, sessionID: cfg.Rand.Uint64()}
	e.catchUp.awaitingRestore = true
	e.catchUp.needsInitialState = cfg.NeedsInitialState
	e.streams = streamSet{windowBytes: cfg.WindowBytes, start: e.metadata.Position}
	e.consistency.recordFullyAcked(stored.FullyAcked)
	e.consistency.recordPosition(e.metadata.Position)
	e.stateCheck = stateChecker{verification: &e.state.Verification, disputedEntries: e.metadata.Entries, snapshotBytes: cfg.SnapshotBytes}
	e.stateCheck.checkpointRequested = e.stateCheck.isSeedPending()
	e.raisePromise(e.metadata.View.Epoch)
	return e
}

// SetTime reports the monotonic clock. A driver calls it before each run of events.
func (e *Engine) SetTime(now time.Duration) {
	elapsed := now - e.now
	e.health.addElapsed(elapsed, e.applied.Entries < e.metadata.Entries)
	if elapsed > e.tickInterval()+minStallThreshold {
		// Ticks stopped, so this node was paused and the delay is not its peers'.
		e.peers.discardPendingSamples(now)
		e.stalls.stopWatching()
	}
	isFirst := e.now == 0
	e.now = now
	if isFirst {
		e.groupClock.observe(microsToDuration(e.metadata.UnixMicros), now)
		e.stateCheck.recordStart(e.metadata, now)
		e.readWallClocks()
	}
}

// LinkUp reports a new link to a run of a peer, which has the given failure
// timeout. A link is reliable and ordered until it goes down. What is lost then
// is recovered by a view change, or resent to a new upstream.
func (e *Engine) LinkUp(id clock.ProcessID, incarnation uint64, timeout time.Duration) {
	e.LinkDown(id)
	p := e.peers.connect(id, incarnation, timeout, e.now)
	e.sendStatus(p, e.buildStatus())
}

// LinkDown reports that a link has closed.
func (e *Engine) LinkDown(id clock.ProcessID) {
	if p := e.peers.get(id); p != nil && p.up {
		e.onPeerLost(p, CauseLink)
	}
}

// DialRefused reports that nothing listens at a peer's address.
func (e *Engine) DialRefused(id clock.ProcessID) {
	if e.starting {
		e.peers.getOrAdd(id).refused = true
		e.needsEvaluation = true
	}
}

// RecordActivity reports that bytes have arrived from a peer, if only part of a frame.
func (e *Engine) RecordActivity(id clock.ProcessID) {
	if p := e.peers.get(id); p != nil {
		p.idleTicks = 0
	}
}

// Receive handles a frame.
func (e *Engine) Receive(from clock.ProcessID, frame wire.Frame) {
	p := e.peers.get(from)
	if p == nil || !p.up || e.out.Halt != nil {
		return
	}
	if status, ok := frame.(*wire.Status); ok {
		e.onStatus(p, status)
		return
	}
	if p.status == nil || e.peers.isOtherGroup(p) {
		return
	}
	switch frame := frame.(type) {
	case *wire.Order:
		e.onOrder(p, frame)
	case *wire.Forward:
		e.onForward(p, frame)
	case *wire.ReadProbe:
		e.onReadProbe(p, frame)
	case *wire.ReadProbeAck:
		e.onReadProbeAck(p, frame)
	case *wire.ReadRequest:
		e.onReadRequest(p, frame)
	case *wire.ReadResponse:
		e.reads.recordResponse(frame.Round, frame.Entries)
	case *wire.Prepare:
		e.onPrepare(p, frame)
	case *wire.Promise:
		e.onPromise(p, frame)
	case *wire.PrepareReject:
		e.onPrepareReject(p, frame)
	case *wire.Install:
		e.onInstall(p, frame)
	case *wire.EntryRequest:
		e.onEntryRequest(p, frame)
	case *wire.EntryResponse:
		e.onEntryResponse(p, frame)
	case *wire.InstallAck:
		e.onInstallAck(p, frame)
	case *wire.Fetch:
		e.onFetch(p, frame)
	case *wire.CatchUpEntry:
		e.onCatchUpEntry(p, frame)
	case *wire.SnapshotChunk:
		e.onSnapshotChunk(p, frame)
	case *wire.FetchDone:
		e.onFetchDone(p, frame)
	}
}

// Tick reports that a tenth of the timeout has passed. A driver that has been
// paused reports one tick, not all that it missed, so no peer times out.
func (e *Engine) Tick() {
	e.ticks++
	for _, p := range e.peers.tick(e.cfg.Timeout) {
		e.closeLink(p, CauseSilence)
	}
	if e.phase == wire.PhaseActive {
		e.activeView.sampleHeadAge(e.now)
	}
	e.readWallClocks()
	e.checkHealth()
	e.checkSpeeds()
	e.syncFollowedEntries()
	e.WriteAppliedPosition()
	e.heartbeat.onTick(e.ticks, e.cfg.Mode)
	e.needsEvaluation = true
}

// Written reports the result of carrying out Effects.Writes, and how long it took.
func (e *Engine) Written(result WriteResult, duration time.Duration) {
	if result.Installed != nil || result.Rejected != nil {
		e.onSnapshotInstalled(result)
	}
	e.syncs.complete(result.SyncSequence, duration, e.now)
}

// Restored reports that the application has replayed the stored history, or has carried
// out a DeliverSnapshot.
func (e *Engine) Restored() {
	e.catchUp.awaitingRestore = false
	e.needsEvaluation = true
}

// Applied reports the application's applied position.
func (e *Engine) Applied(position membership.Position) {
	e.applied = position
	e.knownApplied = max(e.knownApplied, position.Entries)
	e.reportProgress()
	if e.phase != wire.PhaseActive && !e.isCaughtUpAsAnnounced() {
		e.needsEvaluation = true
	}
}

// Leave notifies the peers that this node is about to stop.
func (e *Engine) Leave() {
	e.leaving = true
	e.exitView(CauseLeft, e.self())
}

// Flush acts on all that has been reported, and returns what the driver must
// do. The result is the driver's until its next call to the engine.
func (e *Engine) Flush() *Effects {
	for again := true; again && e.out.Halt == nil; again = e.needsEvaluation || e.syncs.hasImmediate() {
		e.syncs.runImmediate()
		if e.needsEvaluation {
			e.needsEvaluation = false
			e.heartbeat.mayHaveChanged = true
			e.evaluateViewChange()
			e.fetchMore()
			e.proposeMaintenance()
		}
		e.checkAppDeadline()
		e.sendPending()
		if e.phase == wire.PhaseActive {
			e.advanceOrdering()
		}
		e.advanceReads()
		e.checkStall()
	}
	if e.out.Halt != nil {
		e.discardEffects()
		return &e.out
	}
	e.serveFollowers()
	e.sendHeartbeats()
	e.out.Deadline = earliest(e.stalls.deadline, earliest(e.throttle.resumeAt, e.appTimer.wakeAt))
	return &e.out
}

func (e *Engine) self() clock.ProcessID { return e.state.Self.Process }

func (e *Engine) tickInterval() time.Duration { return e.cfg.Timeout / TimeoutTicks }

// newRandomID returns a random number that is not 0.
func (e *Engine) newRandomID() uint64 { return e.cfg.Rand.Uint64() | 1 }
