package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/tomcast/order"
)

// A view change, in the order of the functions below:
//
//	proposer                      every member (the proposer skips onPrepare and onInstall)
//	prepare ─────Prepare────────► onPrepare, promise    stops ordering; syncs the promise
//	collectPromise ◄──Promise────
//	        ─────Install────────► onInstall, fetchBase  gets the entries that it lacks
//	                              installIfComplete     syncs the base and the view
//	             InstallAck, all to all
//	                              establish             delivers the base; starts ordering

// prepare invites the planned members to a view in an epoch above any of theirs.
func (e *Engine) prepare(plan viewProposal) {
	if e.state.Group == 0 && !e.checkMayBootstrap() {
		return
	}
	others := e.otherProcesses(plan.members)
	epoch := membership.Epoch{Counter: e.state.Promised.Counter, Proposer: e.state.Self}
	for _, id := range others {
		epoch.Counter = max(epoch.Counter, e.peers.get(id).status.Promised.Counter)
	}
	epoch.Counter++
	frame := &wire.Prepare{
		Epoch: epoch, Group: e.state.Group, Members: plan.members,
		ChangesVoters: plan.voters != nil && !slices.Equal(plan.voters, e.state.Installed.Voters),
	}
	e.exitView(plan.cause, cmp.Or(plan.excludedID, e.self()))
	e.multicast(others, frame)
	e.promise(frame, &membership.Proposal{
		Epoch: epoch, Voters: plan.voters, Group: membership.GroupID(e.newRandomID()), UnixMicros: e.cfg.UnixMicros(),
	})
}

// checkMayBootstrap halts a node whose application holds another group's messages,
// before the new group exists and can reach the same indexes.
func (e *Engine) checkMayBootstrap() bool {
	if e.cfg.HasAppliedMessages {
		e.halt(fmt.Errorf("%w: it has applied messages, and all initial voters are empty", ErrBeyondHistory))
	}
	return !e.cfg.HasAppliedMessages
}

// onPrepare accepts only a current member as proposer, if this node has a view.
// Such a proposer has ended that view anyway. A follower waits to be invited.
func (e *Engine) onPrepare(p *peer, frame *wire.Prepare) {
	proposer := p.status.Self
	current := e.members()
	isAcceptable := frame.Epoch.After(e.state.Promised) && frame.Epoch.Proposer == proposer &&
		(current == nil || current.Has(proposer)) &&
		(e.state.Group == frame.Group || e.state.Group == 0) &&
		frame.Members.Has(e.state.Self) && frame.Members.Has(proposer) && e.peers.reachesAll(frame.Members) &&
		e.canPromise() && !e.starting
	if !isAcceptable {
		e.send(p, &wire.PrepareReject{Epoch: frame.Epoch})
		return
	}
	if frame.Group == 0 && !e.checkMayBootstrap() {
		return
	}
	cause := CauseSuperseded
	if len(frame.Members) > len(current) {
		cause = CauseAdmit
	}
	e.exitView(cause, p.id)
	e.promise(frame, nil)
}

func (e *Engine) canPromise() bool {
	return e.cfg.Mode == wire.ModeVoter && !e.leaving && !e.catchUp.installingSnapshot && !e.catchUp.isStoringInitialState()
}

// promise enters a view change. proposal is nil unless this node is the proposer.
func (e *Engine) promise(frame *wire.Prepare, proposal *membership.Proposal) {
	change := &viewChange{members: frame.Members, changesVoters: frame.ChangesVoters, startedAt: e.ticks, proposal: proposal}
	e.state.Promised = frame.Epoch
	e.setPhase(wire.PhaseViewChange, change, nil)
	e.catchUp.cancelFetch()
	for _, id := range e.otherProcesses(frame.Members) {
		e.peers.get(id).speed.invited = true
	}
	promise := membership.Promise{
		From: e.state.Self, Installed: e.state.Installed, Established: e.state.Established,
		Delivered: e.metadata.Position, DeliveredIn: e.metadata.View.Epoch,
		Undelivered: e.undelivered.ids(), AppVersion: e.findMinAppVersion(),
	}
	e.saveState(func() {
		if e.viewChange != change {
			return
		}
		change.step = max(change.step, wire.StepAwaitingPlan)
		e.heartbeat.mayHaveChanged = true
		if change.isProposer() {
			e.collectPromise(change, promise)
		} else {
			e.send(e.peers.get(frame.Epoch.Proposer.Process), &wire.Promise{Epoch: frame.Epoch, Promise: promise})
		}
	})
}

// findViewChange returns the view change if a frame from p for epoch is part of it.
func (e *Engine) findViewChange(p *peer, epoch membership.Epoch) *viewChange {
	if e.phase == wire.PhaseViewChange && epoch == e.state.Promised && e.viewChange.members.Has(p.status.Self) {
		return e.viewChange
	}
	return nil
}

func (e *Engine) onPrepareReject(p *peer, frame *wire.PrepareReject) {
	if e.findViewChange(p, frame.Epoch) != nil {
		e.exitView(CauseSuperseded, p.id)
	}
}

func (e *Engine) onPromise(p *peer, frame *wire.Promise) {
	change := e.findViewChange(p, frame.Epoch)
	if change != nil && change.isProposer() && frame.From == p.status.Self {
		e.collectPromise(change, frame.Promise)
	}
}

// collectPromise plans the view once every member has promised.
func (e *Engine) collectPromise(change *viewChange, promise membership.Promise) {
	if !change.addPromise(promise) {
		return
	}
	plan, err := membership.PlanView(*change.proposal, change.promises)
	if err != nil {
		e.exitView(CauseSuperseded, e.self())
		return
	}
	e.multicast(e.otherProcesses(change.members), &wire.Install{Plan: plan})
	change.setPlan(&plan)
	e.needsEvaluation = true
}

func (e *Engine) onInstall(p *peer, frame *wire.Install) {
	change := e.findViewChange(p, frame.View.Epoch)
	if change == nil || change.plan != nil {
		return
	}
	if !frame.IsValid(change.members) || e.state.Group != 0 && e.state.Group != frame.View.Group {
		e.rejectPeer(p, errInvalidPlan)
		return
	}
	change.setPlan(&frame.Plan)
	e.needsEvaluation = true
}

// fetchBase, called by evaluateViewChange, gets what this node lacks of the base: first
// the delivered prefix, which fetchMore requests, and then the undelivered entries after it.
func (e *Engine) fetchBase(change *viewChange) {
	if e.catchUp.installingSnapshot {
		return
	}
	plan := change.plan
	// Survivors of one view usually hold the prefix already, and need no transfer.
	if held := e.undelivered.findPrefixTo(e.metadata.Position, plan.DeliveredPrefix); len(held) > 0 {
		e.catchUp.setDonor(nil)
		for _, entry := range held {
			e.deliver(entry, false)
		}
	}
	switch {
	case e.metadata.Entries < plan.DeliveredPrefix.Entries:
		return
	case e.metadata.Entries > plan.DeliveredPrefix.Entries:
		e.exitView(CauseSuperseded, plan.Donor) // the donor has advanced past this view's base
		return
	case e.metadata.Position != plan.DeliveredPrefix:
		e.haltForked(plan.Donor)
		return
	}
	e.catchUp.setDonor(nil)
	change.beginBase(e.undelivered)
	for _, id := range e.otherProcesses(change.members) {
		e.requestBaseEntries(change, e.peers.get(id))
	}
	e.installIfComplete(change)
}

func (e *Engine) requestBaseEntries(change *viewChange, p *peer) {
	ids := change.beginRequest(p.id)
	if len(ids) > 0 {
		e.send(p, &wire.EntryRequest{Epoch: change.plan.View.Epoch, MaxBytes: e.cfg.WindowBytes, IDs: ids})
	}
}

func (e *Engine) onEntryRequest(p *peer, frame *wire.EntryRequest) {
	if e.findViewChange(p, frame.Epoch) == nil {
		return
	}
	var sentBytes uint64
	for _, id := range frame.IDs {
		if entry := e.undelivered.find(id); entry != nil && sentBytes < frame.MaxBytes {
			e.send(p, &wire.EntryResponse{Epoch: frame.Epoch, Entry: entry})
			sentBytes += entry.Size()
		}
	}
}

func (e *Engine) onEntryResponse(p *peer, frame *wire.EntryResponse) {
	change := e.findViewChange(p, frame.Epoch)
	if change == nil || !change.addBaseEntry(p.id, frame.Entry) {
		return
	}
	if change.receivedBytes[p.id] >= e.cfg.WindowBytes {
		e.requestBaseEntries(change, p)
	}
	e.installIfComplete(change)
}

// installIfComplete stores the base in timestamp order and then the view, so that
// a crash part-way leaves no gap in any issuer's updates.
func (e *Engine) installIfComplete(change *viewChange) {
	if change.missingCount > 0 {
		return
	}
	view := change.plan.View
	base := append(change.base, history.NewViewEntry(view, change.plan.Timestamp))
	for _, entry := range base {
		if e.undelivered.find(entry.EntryID) == nil {
			e.write(StorageOp{Entry: entry})
		}
	}
	e.updateAckWatermarks() // while the members of the previous view are known
	e.undelivered = base
	e.state.Group = view.Group
	e.state.Installed = view
	e.state.Established = false
	e.catchUp.needsInitialState = false
	change.step = wire.StepStoringView
	e.saveState(func() {
		if e.viewChange == change {
			change.step = wire.StepAwaitingAcks
			e.multicast(e.otherProcesses(change.members), &wire.InstallAck{Epoch: view.Epoch})
			e.countInstallAck(change, e.state.Self)
		}
	})
}

func (e *Engine) onInstallAck(p *peer, frame *wire.InstallAck) {
	if change := e.findViewChange(p, frame.Epoch); change != nil {
		e.countInstallAck(change, p.status.Self)
	}
}

// countInstallAck establishes the view once all members have its base on disk. Only
// then is the base sure to survive any further change, and safe to deliver.
func (e *Engine) countInstallAck(change *viewChange, member membership.Voter) {
	if change.addInstallAck(member) {
		e.establish(change)
	}
}

func (e *Engine) establish(change *viewChange) {
	view := &e.state.Installed
	for _, entry := range e.undelivered {
		e.deliver(entry, false)
	}
	e.state.Established = true
	e.consistency.recordFullyAcked(membership.EntryID{Epoch: view.Epoch, Timestamp: e.metadata.Timestamp})
	e.saveState(nil) // before any update, and so before this node's first ack

	core, err := order.New[*history.Entry](order.Config{
		Self: e.self(), Members: view.Members.Processes(), Rule: e.cfg.Rule,
		Start: e.metadata.Timestamp.Time, Durable: !e.cfg.InMemory, Trace: e.cfg.Trace,
	})
	if err != nil {
		e.halt(err)
		return
	}
	active := &activeView{
		core: core, establishedAt: e.ticks,
		otherMembers: e.otherProcesses(view.Members), otherVoters: e.otherProcesses(view.Voters),
	}
	for _, p := range e.peers.all {
		isMember := view.Members.HasProcess(p.id)
		if isMember {
			active.memberPeers = append(active.memberPeers, p)
		}
		p.forwards = forwardQueue{}
		p.speed.recordView(isMember, e.now)
	}
	e.setPhase(wire.PhaseActive, nil, active)
	e.readWallClocks()
	e.proposer.resetBackoff()
	e.stalls.supersededCount = 0
	e.health.recordAdmission()
	e.live = true
	e.queueDelivery(Delivery{Type: DeliverCaughtUp})
	e.emit(Event{Kind: EventViewEstablished, Cause: e.proposer.cause, Members: view.Members.Processes()})

	e.sendPending()
	if !e.metadata.VotersFinal && e.isFirstMember() {
		e.Propose(Proposal{Kind: history.Noop})
	}
	for _, deferred := range change.deferredOrders {
		e.onOrder(deferred.from, deferred.frame)
	}
}
