package sim

import (
	"cmp"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// scenario is what a seed fixes for its whole run. Runs that each concentrate on a few
// kinds of fault reach states that an even mix of all kinds never does.
type scenario struct {
	initialVoters, joiners int
	encodesFrames          bool // frames go through the wire format, which is slow
	heldAcks               bool
	store                  logstore.Options

	windowBytes, checkpointBytes, fetchBytes uint64

	linkDelay, diskDelay, applyDelay, sendInterval time.Duration // means
	outlierChance                                  float64

	faults        []fault
	faultDuration time.Duration
	faultInterval time.Duration
	outage        time.Duration // how long a fault lasts
	// viewChangeFaultChance applies to each step of a view change.
	viewChangeFaultChance float64
	// lateForwardChance applies to each forwarded entry.
	lateForwardChance float64
	// mayLoseMajority allows disks to be wiped until no majority is left.
	mayLoseMajority bool
	// nondeterministic is the one machine whose Apply may go wrong, or nil.
	nondeterministic *machine
}

func (s *simulation) drawScenario() scenario {
	const ms = time.Millisecond
	c := scenario{
		initialVoters: pick(s, 1, 2, 3, 3, 3, 3, 3, 4, 4, 5, 5),
		encodesFrames: s.withChance(0.05),
		heldAcks:      s.withChance(0.2),
		store: logstore.Options{
			Volatile:       s.withChance(0.12),
			SegmentBytes:   pick[int64](s, 1<<10, 4<<10, 16<<10),
			CacheBytes:     pick[uint64](s, 0, 2<<10, 1<<20),
			Archive:        s.withChance(0.3),
			MaxPinnedBytes: pick[uint64](s, 0, 8<<10, 1<<20),
		},
		windowBytes:           pick[uint64](s, 1<<10, 8<<10, 1<<20),
		checkpointBytes:       pick[uint64](s, 2<<10, 6<<10, 1<<30),
		fetchBytes:            pick[uint64](s, 200, 2<<10, 1<<20),
		linkDelay:             pick(s, ms/10, ms, 5*ms),
		diskDelay:             pick(s, ms/10, ms, 8*ms),
		applyDelay:            pick(s, ms/10, 2*ms),
		sendInterval:          pick(s, 25*ms, 60*ms, 200*ms),
		outlierChance:         pick(s, 0, 0.01, 0.05),
		faultDuration:         cmp.Or(s.FaultDuration, pick(s, 2*Timeout, 4*Timeout, 8*Timeout)),
		faultInterval:         pick(s, 80*ms, 250*ms, 700*ms),
		outage:                pick(s, 10*ms, 150*ms, 800*ms),
		viewChangeFaultChance: pick(s, 0, 0.03, 0.15),
		lateForwardChance:     pick(s, 0, 0, 0.15),
		mayLoseMajority:       s.withChance(0.1),
	}
	c.joiners = s.rand.IntN(min(c.initialVoters, 3))
	for len(c.faults) == 0 {
		for _, f := range listFaults() {
			if s.withChance(0.3) {
				c.faults = append(c.faults, f)
			}
		}
	}
	return c
}

func (s *simulation) setUp() {
	s.scenario = s.drawScenario()
	c := &s.scenario
	s.network.init(s)
	s.oracle.init(s)
	modes := make([]wire.Mode, c.initialVoters+c.joiners)
	if s.withChance(0.3) {
		modes = append(modes, pick(s, wire.ModeNonVoter, wire.ModeNonVoter, wire.ModeObserver))
	}
	s.logf(0, "%d initial voters, modes %v, held acks %t, in memory %t, window %d", c.initialVoters, modes, c.heldAcks, c.store.Volatile, c.windowBytes)
	for i, mode := range modes {
		m := &machine{id: clock.ProcessID(i + 1), mode: mode, disk: vfs.NewMem(), clockRate: 1 + s.Drift*pick[float64](s, -1, 0, 1)}
		s.machines = append(s.machines, m)
		delay := s.drawDelay(time.Millisecond)
		if i >= c.initialVoters {
			delay = time.Duration(s.rand.Int64N(int64(c.faultDuration) / pick[int64](s, 1, 10)))
		}
		s.schedule(delay, nil, func() { s.start(m) })
	}
	s.survivor = pick(s, s.machines[:c.initialVoters]...)
	if c.initialVoters >= 3 && !c.mayLoseMajority && s.withChance(0.3) {
		pick(s, s.machines...).wallClockError = pick(s, time.Hour, -time.Hour)
	}
	// A wrong state can be outvoted only while a majority of correct voters remains.
	if m := pick(s, s.machines...); c.initialVoters >= 3 && m != s.survivor && s.withChance(0.06) {
		c.nondeterministic = m
		c.mayLoseMajority = false
		c.store.MaxPinnedBytes = 1 << 30
		c.faults = append(c.faults, (*simulation).corruptState, (*simulation).corruptState)
	}
	s.schedule(s.drawDelay(c.faultInterval), nil, s.injectNextFault)
}
