package sim

import (
	"errors"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

var errLeft = errors.New("shut down")

// fault is something that goes wrong with a running node.
type fault func(*simulation, *Host)

func listFaults() []fault {
	return []fault{
		(*simulation).kill, (*simulation).cutPower, (*simulation).cutPowerMidWrite, (*simulation).cutPowerEverywhere,
		(*simulation).loseDisk, (*simulation).swapDisk, (*simulation).restoreBackup, (*simulation).rollBackDisk,
		(*simulation).flipBit, (*simulation).fillDisk, (*simulation).failSync,
		(*simulation).cutLink, (*simulation).partition, (*simulation).resetLink,
		(*simulation).freeze, (*simulation).stallDisk, (*simulation).stallApplication, (*simulation).leave, (*simulation).removeVoter,
	}
}

func (s *simulation) injectNextFault() {
	if !s.faultsEnded {
		s.injectFault(pick(s, s.machines...))
		s.schedule(s.drawDelay(s.scenario.faultInterval), nil, s.injectNextFault)
	}
}

func (s *simulation) injectFault(m *machine) {
	if m.host != nil && s.faultsAllowed() {
		pick(s, s.scenario.faults...)(s, m.host)
	}
}

// injectDuringViewChange may fault either end of a frame that is a step of a view
// change, or that is forwarded.
func (s *simulation) injectDuringViewChange(h *Host, send engine.Send) {
	if _, isForward := send.Frame.(*wire.Forward); isForward && s.withChance(s.scenario.lateForwardChance) {
		s.delayForwardPastRestart(h, send.To[0])
	}
	switch send.Frame.(type) {
	case *wire.Prepare, *wire.Promise, *wire.Install, *wire.InstallAck, *wire.SnapshotChunk, *wire.Forward:
		if s.withChance(s.scenario.viewChangeFaultChance) {
			faultTarget := pick(s, h.machine, s.machines[pick(s, send.To...)-1])
			s.schedule(s.drawDelay(s.scenario.linkDelay), nil, func() { s.injectFault(faultTarget) })
		}
	}
}

// delayForwardPastRestart restarts a follower while its forwarded entry is delayed for
// less than the timeout. The upstream then issues that entry after those of the next run.
func (s *simulation) delayForwardPastRestart(h *Host, upstream clock.ProcessID) {
	if !s.faultsAllowed() {
		return
	}
	s.network.cut([]path{{h.id, upstream}}, Timeout*3/4)
	s.schedule(0, h, func() {
		s.kill(h)
		s.schedule(s.drawDelay(s.scenario.linkDelay), nil, func() { s.start(h.machine) })
	})
}

// mayWipe spares one initial voter, since a group whose initial voters are all empty
// rightly bootstraps again.
func (s *simulation) mayWipe(m *machine) bool {
	return m != s.survivor && s.survivor.hasJoined && (s.scenario.mayLoseMajority || s.oracle.hasQuorumWithout(m, true))
}

func (s *simulation) mayStop(h *Host) bool { return !s.scenario.store.Volatile || s.mayWipe(h.machine) }

func (s *simulation) drawOutage() time.Duration {
	return min(s.drawDelay(s.scenario.outage), 8*Timeout)
}

func (s *simulation) kill(h *Host) {
	if s.mayStop(h) {
		h.Logf("is killed")
		h.crash(false)
	}
}

func (s *simulation) cutPower(h *Host) {
	if s.mayStop(h) {
		h.Logf("loses power")
		h.crash(true)
	}
}

func (s *simulation) cutPowerEverywhere(*Host) {
	for _, m := range s.machines {
		if m.host != nil && s.withChance(0.8) {
			s.cutPower(m.host)
		}
	}
}

func (s *simulation) cutLink(h *Host) {
	other := pick(s, s.machines...).id
	paths := []path{{h.id, other}, {other, h.id}}
	s.network.cut(pick(s, paths, paths[:1], paths[1:]), s.drawOutage()+pick(s, 0, Timeout))
}

func (s *simulation) partition(h *Host) {
	isInside := map[*machine]bool{h.machine: true, pick(s, s.machines...): true}
	isOneWay := s.withChance(0.2)
	var paths []path
	for _, a := range s.machines {
		for _, b := range s.machines {
			if isInside[a] != isInside[b] && (isInside[a] || !isOneWay) {
				paths = append(paths, path{a.id, b.id})
			}
		}
	}
	s.network.cut(paths, s.drawOutage()+pick(s, 0, Timeout))
}

// resetLink breaks a connection, and may keep it broken for a while.
func (s *simulation) resetLink(h *Host) {
	link := pick(s, h.links...)
	if link == nil || !h.Running() {
		return
	}
	link.close(true)
	if s.withChance(0.5) {
		s.network.cut([]path{{h.id, link.Peer()}}, s.drawOutage())
	}
}

func (s *simulation) freeze(h *Host) {
	h.frozenUntil = max(h.frozenUntil, s.now+s.drawOutage())
	h.Logf("freezes until %v", h.frozenUntil)
}

func (s *simulation) stallApplication(h *Host) {
	h.applyStalledUntil = s.now + s.drawOutage() + pick(s, 0, 4*Timeout)
	h.Logf("has a hung application until %v", h.applyStalledUntil)
}

func (s *simulation) corruptState(*Host) {
	if h := s.scenario.nondeterministic.host; h != nil {
		h.Logf("will apply its next command wrongly")
		h.state.Error = 1
	}
}

func (s *simulation) leave(h *Host) {
	if !s.mayStop(h) || !h.Running() {
		return
	}
	h.Logf("leaves")
	h.driver.Step((*engine.Engine).Leave)
	h.driver.Stop(errLeft)
	h.close()
	h.crash(false)
}

func (s *simulation) removeVoter(h *Host) {
	if h.mode == wire.ModeObserver || !h.driver.Ready() || !h.Running() || s.scenario.nondeterministic != nil {
		return
	}
	view := h.driver.Report().View
	voter := pick(s, view.Voters...)
	if voter.Process != s.survivor.id && view.Voters.Without(voter.Process).HasMajorityIn(view.Members) {
		h.Logf("asks to remove n%d", voter.Process)
		_, _ = h.driver.SendEntry(engine.Proposal{Kind: history.Removal, Body: codec.Encode(&voter)}) // a full queue drops the request
	}
}
