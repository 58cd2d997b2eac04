package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// Cause is why a view ended or was changed. The values are metric labels.
type Cause string

const (
	CauseStart      Cause = "start"
	CauseLink       Cause = "link"       // a connection closed
	CauseSilence    Cause = "silence"    // a member sent nothing for the timeout
	CauseLeft       Cause = "leave"      // a member is shutting down
	CauseSlow       Cause = "slow"       // a member held the others up
	CauseDistance   Cause = "distance"   // other members give a lower latency
	CauseAdmit      Cause = "admit"      // a node joins or returns
	CauseRemove     Cause = "remove"     // a voter is being removed
	CauseSuperseded Cause = "superseded" // another member ended the view
	CauseFault      Cause = "fault"      // a peer's frames, history or store are wrong
	CauseRecover    Cause = "recover"
)

// Causes lists them all.
func Causes() []Cause {
	return []Cause{
		CauseStart, CauseLink, CauseSilence, CauseLeft, CauseSlow, CauseDistance,
		CauseAdmit, CauseRemove, CauseSuperseded, CauseFault, CauseRecover,
	}
}

// EventKind identifies an [Event], and says which of its fields are set.
type EventKind string

const (
	EventViewEnded       EventKind = "view-ended"        // Cause, Peer
	EventViewEstablished EventKind = "view-established"  // Cause, Members
	EventOtherGroup      EventKind = "other-group"       // Peer belongs to another group
	EventHistoryDiffers  EventKind = "history-differs"   // Peer
	EventStateDiffers    EventKind = "state-differs"     // Peer, Index
	EventStateConfirmed  EventKind = "state-confirmed"   // Index; it had been disputed
	EventInvalidFrame    EventKind = "invalid-frame"     // Peer, Err
	EventDonorFailed     EventKind = "donor-failed"      // Peer, Err
	EventStoreReplaced   EventKind = "store-replaced"    // says Peer; the vote is reset
	EventStoreRolledBack EventKind = "store-rolled-back" // says Peer; the vote is reset
	EventWithdrew        EventKind = "withdrew"          // Stall
)

// Event is something for the log and the metrics.
type Event struct {
	Kind    EventKind
	Cause   Cause
	Peer    clock.ProcessID
	Members []clock.ProcessID
	Index   uint64
	Stall   wire.Stall
	Err     error
}
