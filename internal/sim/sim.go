// Package sim runs whole groups from one seed: the production driver, engine, wire
// format, store and replica state machine, on a simulated network, disk and clock.
//
// A run has two parts. In the first, faults come at random, and most often in the
// middle of view changes, while the oracle checks every step. In the second all
// faults end, and the group must make progress again.
package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
)

const (
	// Timeout is the nodes' failure timeout.
	Timeout      = 500 * time.Millisecond
	tickInterval = Timeout / engine.TimeoutTicks

	// progressLimit exceeds the longest backoff of any node.
	progressLimit     = 120 * Timeout
	startUnixTime     = 1e6 * time.Second
	maxEvents         = 2_000_000
	defaultTraceLines = 400
)

// Options describes a run.
type Options struct {
	Seed uint64
	// NewApp, if set, is called at each start of a node. Its messages are
	// ordered among the simulator's own.
	NewApp func(*Host) App
	// Drift is the most by which a node's clock runs fast or slow, as a fraction.
	Drift float64
	// FaultDuration is how long the faults last. The default is drawn from the seed.
	FaultDuration time.Duration
	// TraceLines is how much of the trace a failure shows. The default is 400.
	TraceLines int

	// corruptFrame, if set, may change each frame's bytes, as a faulty peer would.
	corruptFrame func(*rand.Rand, []byte)
}

// Counter names something that a run counts, so that a test can verify that it happened.
type Counter string

// The counters.
const (
	Events           Counter = "events"
	Messages         Counter = "messages"
	Forwarded        Counter = "forwarded"
	Resent           Counter = "resent"
	Views            Counter = "views"
	VoterChanges     Counter = "voter changes"
	Exclusions       Counter = "exclusions"
	Crashes          Counter = "crashes"
	Wipes            Counter = "wipes"
	SnapshotInstalls Counter = "snapshot installs"
	Reads            Counter = "reads"
	FollowerReads    Counter = "follower reads"
	Repeats          Counter = "repeats"
	Timers           Counter = "timers"
	Recoveries       Counter = "recoveries"
	Backups          Counter = "backups"
	Rollbacks        Counter = "rollbacks"
	BitFlips         Counter = "bit flips"
	StorageFailures  Counter = "storage failures"
	Divergences      Counter = "divergences"
	SteadySlowRuns   Counter = "steady slow runs"
)

// Stats is what a run did.
type Stats struct {
	Counts map[Counter]int
	// Hash is the running hash of the history.
	Hash uint64
}

// Failure is a violated rule, with the events that led to it.
type Failure struct {
	Seed    uint64
	Message string
	IsPanic bool
	Trace   []string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s\nseed %d: %s", strings.Join(f.Trace, "\n"), f.Seed, f.Message)
}

// Run simulates one seed. A failing one is run again, with a trace.
func Run(options Options) (Stats, error) {
	stats, failure := simulate(options, false)
	if failure == nil {
		return stats, nil
	}
	if _, traced := simulate(options, true); traced != nil {
		failure = traced
	}
	return stats, failure
}

type simulation struct {
	Options
	rand       *rand.Rand
	now        time.Duration
	queue      eventQueue
	eventCount int
	counts     map[Counter]int

	scenario scenario
	machines []*machine // machine i has ID i+1
	survivor *machine   // the initial voter that is never wiped or removed
	network  network
	oracle   oracle

	faultsEnded bool
	// faultsPausedUntil keeps a rolled-back copy within what the protocol can detect.
	faultsPausedUntil time.Duration
	// isSteady makes every delay close to its mean.
	isSteady bool

	tracing bool
	trace   []string
}

func simulate(options Options, tracing bool) (stats Stats, failure *Failure) {
	s := &simulation{Options: options, rand: rand.New(rand.NewPCG(options.Seed, 0x746f6d63617374)), tracing: tracing, counts: map[Counter]int{}}
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		failure, _ = cause.(*Failure)
		if failure == nil {
			failure = &Failure{Message: fmt.Sprintf("panic: %v\n%s", cause, debug.Stack()), IsPanic: true}
		}
		failure.Seed = options.Seed
		failure.Trace = s.trace[max(0, len(s.trace)-cmp.Or(options.TraceLines, defaultTraceLines)):]
	}()
	s.setUp()
	s.runFor(s.scenario.faultDuration)
	s.checkProgress()
	s.counts[Events] = s.eventCount
	return Stats{s.counts, s.oracle.end().Hash}, nil
}

func (s *simulation) failf(format string, args ...any) {
	panic(&Failure{Message: fmt.Sprintf(format, args...)})
}

func (s *simulation) logf(id clock.ProcessID, format string, args ...any) {
	if !s.tracing {
		return
	}
	subject := "--"
	if id != 0 {
		subject = fmt.Sprintf("n%d", id)
	}
	s.trace = append(s.trace, fmt.Sprintf("%10.3f ms  %s  %s", s.now.Seconds()*1000, subject, fmt.Sprintf(format, args...)))
}

// schedule runs action after delay. If owner is set, the action waits while that
// process is frozen, and is dropped if it has died.
func (s *simulation) schedule(delay time.Duration, owner *Host, action func()) {
	s.queue.push(s.now+delay, owner, action)
}

func (s *simulation) runFor(duration time.Duration) {
	s.runUntil(s.now+duration, func() bool { return false })
}

// runUntil runs events until isDone, which it checks once a tick, or else until deadline.
func (s *simulation) runUntil(deadline time.Duration, isDone func() bool) bool {
	for nextCheck := s.now; len(s.queue.events) > 0 && s.queue.events[0].at <= deadline; {
		s.runEvent(s.queue.pop())
		if s.now >= nextCheck {
			nextCheck = s.now + tickInterval
			if isDone() {
				return true
			}
		}
	}
	s.now = deadline
	return false
}

func (s *simulation) runEvent(e event) {
	s.now = e.at
	switch {
	case e.owner == nil:
		e.action()
	case e.owner.isDead:
	case e.owner.frozenUntil > s.now:
		s.queue.push(e.owner.frozenUntil, e.owner, e.action)
	default:
		e.action()
		e.owner.exitIfStopped()
	}
	s.eventCount++
	if s.eventCount > maxEvents {
		s.failf("livelock: %d events in %v", maxEvents, s.now)
	}
}

func (s *simulation) faultsAllowed() bool { return !s.faultsEnded && s.now >= s.faultsPausedUntil }

// drawDelay returns a delay that is usually below mean, and now and then far above it.
func (s *simulation) drawDelay(mean time.Duration) time.Duration {
	if s.isSteady {
		return 1 + time.Duration((0.75+s.rand.Float64()/2)*float64(mean))
	}
	if s.faultsAllowed() && s.withChance(s.scenario.outlierChance) {
		mean *= 30
	}
	return 1 + time.Duration(s.rand.ExpFloat64()*float64(mean))
}

func (s *simulation) withChance(probability float64) bool { return s.rand.Float64() < probability }

func pick[T any](s *simulation, choices ...T) T { return choices[s.rand.IntN(len(choices))] }
