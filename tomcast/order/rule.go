package order

import "github.com/tomcast/tomcast/clock"

// ThreeConditions decides whether a process may acknowledge an update now.
//
// Condition 2 compares whole timestamps. Lecture notes often compare process
// IDs, which is right only while the clocks are equal and deadlocks otherwise.
func ThreeConditions(s Situation) Condition {
	nonePending := s.OwnPending.IsZero()
	ownAreLater := s.Update.Before(s.OwnPending)
	switch {
	case s.WasWithheld && (nonePending || ownAreLater):
		return EarlierDelivered // condition 3
	case nonePending:
		return NonePending // condition 1
	case ownAreLater:
		return OwnAreLater // condition 2
	}
	return Withheld
}

// Situation is what a process knows when it considers acknowledging an update.
type Situation struct {
	Self   clock.ProcessID
	Update clock.Timestamp
	// OwnPending is the earliest undelivered update that Self issued, not
	// counting Update itself. It is zero if there is none.
	OwnPending clock.Timestamp
	// WasWithheld is set if the rule has already withheld the ack of this update.
	WasWithheld bool
}

// Condition is the reason for which an ack was given, or that it was not.
type Condition uint8

// The values of the three conditions are their numbers in the lecture.
const (
	Withheld         Condition = iota // an earlier update of this process is pending
	NonePending                       // this process has no other update pending
	OwnAreLater                       // all its pending updates are later
	EarlierDelivered                  // its earlier updates have now been delivered
	PostDatedAck                      // condition 3 is left to each receiver
	Unconditional                     // for rules that test no condition
)

func (c Condition) String() string {
	switch c {
	case Withheld:
		return "held"
	case NonePending:
		return "condition 1"
	case OwnAreLater:
		return "condition 2"
	case EarlierDelivered:
		return "condition 3"
	case PostDatedAck:
		return "post-dated"
	}
	return "at once"
}

// Rule is the part of the algorithm that a test or a lesson may replace.
// [Held] and [PostDated] are sound even on links that reorder.
type Rule struct {
	// Decide says whether to acknowledge. It is called again after it returns Withheld.
	Decide func(Situation) Condition
	// PostDate sends at once an ack that Decide would withhold. Each ack then
	// names how many updates its sender has issued, and counts only where
	// that many have been received.
	PostDate bool
	// Before sorts the hold-back queue.
	Before func(a, b clock.Timestamp) bool
}

// Held is the rule as lectured: an ack waits until a condition holds. Each
// contending sender adds one network hop.
func Held() Rule {
	return Rule{Decide: ThreeConditions, Before: clock.Timestamp.Before}
}

// PostDated enforces condition 3 where the ack arrives: once the acker's
// earlier updates are in the receiver's queue, sorting puts them first. Every
// update is delivered one round trip after it is sent.
func PostDated() Rule {
	return Rule{Decide: ThreeConditions, PostDate: true, Before: clock.Timestamp.Before}
}
