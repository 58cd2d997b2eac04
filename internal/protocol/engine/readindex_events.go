package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// RequestRead returns the round that will cover a read that begins now.
func (e *Engine) RequestRead() uint64 { return e.reads.request() }

func (e *Engine) advanceReads() {
	if e.phase == wire.PhaseActive {
		e.advanceMemberReads()
	} else if e.reads.needsRound() && e.canForward() {
		round := e.reads.startRound(e.state.Self, clock.Timestamp{})
		e.send(e.catchUp.donor, &wire.ReadRequest{Round: round})
	}
	round := e.reads.takeCompleted(&e.metadata.Position)
	if round == 0 {
		return
	}
	if e.reads.caughtUpRound != 0 && round >= e.reads.caughtUpRound {
		e.reads.caughtUpRound = 0
		e.queueDelivery(Delivery{Type: DeliverCaughtUp})
	}
	e.queueDelivery(Delivery{Type: DeliverReadRound, ReadRound: round})
	for _, p := range e.peers.all {
		if p.read.ownRound != 0 && p.read.ownRound <= round {
			e.send(p, &wire.ReadResponse{Round: p.read.followerRound, Entries: e.metadata.Entries})
			p.read = followerRead{}
		}
	}
}

func (e *Engine) advanceMemberReads() {
	for {
		if e.reads.needsRound() {
			round := e.reads.startRound(e.state.Self, e.activeView.core.Last())
			// Followers count too, or one frozen member of two would stall every read.
			e.multicast(e.activeView.otherVoters, &wire.ReadProbe{Epoch: e.state.Promised, Round: round})
		}
		if e.reads.outstanding == nil || !e.state.Installed.HasQuorum(e.reads.outstanding.acks, true) {
			return
		}
		e.reads.confirm()
	}
}

func (e *Engine) onReadProbe(p *peer, frame *wire.ReadProbe) {
	if !e.state.Promised.After(frame.Epoch) {
		e.send(p, (*wire.ReadProbeAck)(frame))
	}
}

func (e *Engine) onReadProbeAck(p *peer, frame *wire.ReadProbeAck) {
	if e.phase == wire.PhaseActive && frame.Epoch == e.state.Promised {
		e.reads.recordAck(frame.Round, p.status.Self)
	}
}

func (e *Engine) onReadRequest(p *peer, frame *wire.ReadRequest) {
	p.read = followerRead{followerRound: frame.Round, ownRound: e.reads.request()}
}
