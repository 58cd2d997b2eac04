package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

const (
	steadyDuration = 20 * time.Second
	// maxSteadyViews allows a few attempts at readmission, which back off.
	maxSteadyViews = 10
)

// checkProgress ends all faults, and requires every node to work and every send to arrive.
func (s *simulation) checkProgress() {
	s.logf(0, "all faults end")
	s.faultsEnded = true
	s.network.healAll()
	for _, m := range s.machines {
		m.disk.SetCapacity(0)
		s.start(m)
	}
	if faultTarget := pick(s, s.machines...).host; s.withChance(0.3) && faultTarget != nil && s.survivor.hasJoined {
		s.checkProgressWithout(faultTarget)
	}
	s.requireAllReady()
	if s.scenario.nondeterministic != nil {
		s.requireCorrectStates()
	}
	if faultTarget := pick(s, s.machines...).host; s.withChance(0.02) && faultTarget != nil {
		s.checkSteadySlowness(faultTarget)
	}
	for _, m := range s.machines {
		if m.host != nil {
			m.host.submitNew(0, false)
		}
	}
	s.require("every send and read to finish", func(h *Host) bool { return !h.hasOpenCalls() || h.isJoinRejected() || s.isMajorityLost() })
	end := s.oracle.end().Index
	s.require("every node to apply everything", func(h *Host) bool { return h.driver.AppliedIndex() >= end || s.isMajorityLost() })
}

func (s *simulation) requireAllReady() {
	isReady := func(h *Host) bool { return h.driver.Ready() || h.isJoinRejected() }
	recoverAt := s.now + 4*Timeout
	needsRecovery := func() bool { return s.now > recoverAt && s.isMajorityLost() }
	s.require("every node to be ready", func(h *Host) bool { return isReady(h) || needsRecovery() })
	if needsRecovery() {
		s.recoverGroup()
		s.require("every node to be ready after a recovery", isReady)
	}
}

// isMajorityLost may turn true even after the faults have ended, when bit rot is found.
func (s *simulation) isMajorityLost() bool {
	return s.survivor.hasJoined && !s.oracle.hasQuorumWithout(nil, false)
}

// requireCorrectStates keeps sending until the state checks have found any wrong state.
func (s *simulation) requireCorrectStates() {
	faultTarget := s.scenario.nondeterministic
	s.require("a wrong state to be found and rebuilt", func(*Host) bool {
		h := faultTarget.host
		if h != nil && h.driver.Ready() && h.state.Error == 0 && s.oracle.hasCorrectState(h) || h != nil && h.isJoinRejected() {
			return true
		}
		if sender := s.survivor.host; sender != nil && len(sender.calls) == 0 && s.withChance(0.1) {
			sender.submitNew(0, false)
		}
		return false
	})
}

// checkProgressWithout keeps one node faulty until the others have gone on.
func (s *simulation) checkProgressWithout(h *Host) {
	h.Logf("stays faulty")
	switch s.rand.IntN(4) {
	case 0:
		h.isDiskHung = true
	case 1:
		h.isApplyHung = true
	case 2:
		s.network.cuts[path{h.id, pick(s, s.machines...).id}]++
	case 3:
		for _, m := range s.machines {
			s.network.cuts[path{m.id, h.id}]++
		}
	}
	firstRequired := len(s.oracle.sends) + 8 // enough to fill a small window
	s.require("the others to go on without a faulty node", func(*Host) bool {
		if peer := pick(s, s.machines...).host; peer != nil && peer != h && peer.queuedCount == len(peer.calls) && peer.driver.Ready() {
			peer.submitNew(700, false)
		}
		required := s.oracle.sends[min(firstRequired, len(s.oracle.sends)):]
		// Without the faulty node, a wrong state may leave no majority to confirm the others'.
		return slices.ContainsFunc(required, func(s *send) bool { return s.index != 0 }) ||
			!s.oracle.hasQuorumWithout(h.machine, false) || s.scenario.nondeterministic != nil
	})
	h.Logf("is repaired")
	h.isDiskHung = false
	h.isApplyHung = false
	s.network.healAll()
}

// checkSteadySlowness makes one node slow under load, and requires the view to stabilize.
func (s *simulation) checkSteadySlowness(h *Host) {
	s.counts[SteadySlowRuns]++
	s.isSteady = true
	s.runFor(2 * Timeout)
	viewsBefore, end := s.counts[Views], s.now+steadyDuration
	slowness := pick[time.Duration](s, 5, 12, 30, 200) * time.Millisecond
	kind := s.rand.IntN(4)
	h.Logf("becomes slow in way %d, by %v", kind, slowness)
	switch kind {
	case 0:
		h.extraDiskDelay = slowness
	case 1:
		h.extraApplyDelay = slowness
	case 2:
		h.extraLinkDelay = slowness / 2
	}
	nextPauseAt := s.now
	s.runUntil(end, func() bool {
		if kind == 3 && s.now >= nextPauseAt {
			h.frozenUntil = s.now + slowness
			nextPauseAt += time.Second
		}
		if sender := pick(s, s.machines...).host; sender != nil && sender.Running() && len(sender.calls) < maxOpenCalls {
			sender.submitNew(0, false)
		}
		return false
	})
	if viewCount := s.counts[Views] - viewsBefore; viewCount > maxSteadyViews {
		h.Failf("flapping: %d views in %v while it was steadily slow", viewCount, steadyDuration)
	}
	h.extraDiskDelay = 0
	h.extraApplyDelay = 0
	h.extraLinkDelay = 0
}

// isJoinRejected reports whether the group will not admit a node, because its voter set
// has come to differ too much from the configured peers.
func (h *Host) isJoinRejected() bool {
	if h.driver.Ready() {
		return false
	}
	waiting := h.driver.Report().Waiting
	return waiting != nil && waiting.JoinRejection.Reason == wire.JoinPeerListTooShort
}

// require runs until a condition holds on every node.
func (s *simulation) require(description string, condition func(*Host) bool) {
	fails := func(m *machine) bool { return m.host == nil || !condition(m.host) }
	if s.runUntil(s.now+progressLimit, func() bool { return !slices.ContainsFunc(s.machines, fails) }) {
		return
	}
	var states []string
	for _, m := range s.machines {
		if h := m.host; h != nil {
			r := h.driver.Report()
			states = append(states, fmt.Sprintf("node %d: phase %d, installed %v, promised %v, at entry %d, applied %d, upstream %d, caught up %t, %d calls, %d reads, waiting: %v",
				m.id, r.Phase, r.Installed, r.Promised, r.Delivered.Entries, r.AppliedEntries, r.Upstream, r.CaughtUp, len(h.calls), len(h.reads), r.Waiting))
		}
	}
	s.failf("no progress: waited %v for %s\n%s", progressLimit, description, strings.Join(states, "\n"))
}

// recoverGroup does what an operator would once a majority is permanently lost.
func (s *simulation) recoverGroup() {
	s.counts[Recoveries]++
	others := slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return m == s.survivor })
	for _, m := range others {
		if m.host != nil {
			m.host.crash(false)
		}
		s.wipe(m)
		m.isStopped = true
	}
	s.runFor(12 * Timeout)
	if h := s.survivor.host; !h.driver.Ready() {
		h.Logf("is recovered")
		s.oracle.truncate(h.driver.Report().Delivered)
		h.driver.Step(func(e *engine.Engine) {
			if err := e.Recover(); err != nil {
				h.Failf("it cannot be recovered: %v", err)
			}
		})
		h.reads = nil
	}
	for _, m := range others {
		m.isStopped = false
		s.start(m)
	}
}
