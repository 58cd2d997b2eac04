// Package rules lists the ack rules that a scenario can select. Two are the product's.
// The others are instructive variants that run on the same ordering core.
package rules

import (
	"cmp"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast/order"
)

// Rule is an ack rule and its description.
type Rule struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Clauses say when a process acks.
	Clauses []Clause `json:"clauses"`
	// Core is nil for the rule that orders nothing.
	Core *order.Rule `json:"-"`
	// DeliversOnMajority delivers the head of the queue once a majority has acked it.
	DeliversOnMajority bool `json:"-"`
	// ComparesIDs and NeverReleasesAcks select the explanation of a held ack.
	ComparesIDs       bool `json:"-"`
	NeverReleasesAcks bool `json:"-"`
}

// Clause is one reason to ack, under the label that a trace gives it.
type Clause struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// All returns every rule, the default first.
func All() []Rule {
	var (
		nonePending      = Clause{order.NonePending.String(), "It has no other update of its own pending."}
		ownAreLater      = Clause{order.OwnAreLater.String(), "Its pending updates are all later than this one, by whole timestamp."}
		greaterID        = Clause{ownAreLater.Label, "Its ID is greater than the sender's."}
		earlierDelivered = Clause{order.EarlierDelivered.String(), "Its earlier updates have now been delivered: the ack that was held."}
		postDated        = Clause{order.PostDatedAck.String(), "Otherwise at once, but the ack counts only where its updates so far have arrived."}
		unconditional    = Clause{order.Unconditional.String(), "As soon as it has the update, whatever else is pending."}
	)
	byTimestamp := clock.Timestamp.Before
	return []Rule{{
		Name: "held", Title: "Three conditions on timestamps", Clauses: []Clause{nonePending, ownAreLater, earlierDelivered},
		Core: new(order.Held()),
	}, {
		Name: "post-dated", Title: "Three conditions, post-dated acks", Clauses: []Clause{nonePending, ownAreLater, postDated},
		Core: new(order.PostDated()),
	}, {
		Name: "always", Title: "Always ack at once", Clauses: []Clause{unconditional},
		Core: &order.Rule{Decide: ackImmediately, Before: byTimestamp},
	}, {
		Name: "bare-id", Title: "Condition 2 compares IDs", Clauses: []Clause{nonePending, greaterID, earlierDelivered},
		Core: &order.Rule{Decide: ackByProcessID, Before: byTimestamp}, ComparesIDs: true,
	}, {
		Name: "id-first", Title: "IDs in condition 2 and the queue", Clauses: []Clause{nonePending, greaterID, earlierDelivered},
		Core: &order.Rule{Decide: ackByProcessID, Before: isBeforeByProcessID}, ComparesIDs: true,
	}, {
		Name: "no-condition-3", Title: "A held ack is never sent", Clauses: []Clause{nonePending, ownAreLater},
		Core: &order.Rule{Decide: ackWithoutCondition3, Before: byTimestamp}, NeverReleasesAcks: true,
	}, {
		Name: "majority", Title: "Deliver on a majority of acks", Clauses: []Clause{unconditional},
		Core: &order.Rule{Decide: ackImmediately, Before: byTimestamp}, DeliversOnMajority: true,
	}, {
		Name: "none", Title: "No ordering: deliver on arrival", Clauses: []Clause{},
	}}
}

// Names returns the name of every rule.
func Names() (names []string) {
	for _, r := range All() {
		names = append(names, r.Name)
	}
	return names
}

// Find returns the rule of that name.
func Find(name string) (Rule, bool) {
	if i := slices.Index(Names(), name); i >= 0 {
		return All()[i], true
	}
	return Rule{}, false
}

// ackImmediately is Lamport's original, which needs ordered links.
func ackImmediately(order.Situation) order.Condition { return order.Unconditional }

// ackByProcessID evaluates condition 2 as course notes state it: "my ID is greater than the sender's".
func ackByProcessID(s order.Situation) order.Condition {
	s.Update.Time = s.OwnPending.Time // with the clocks made equal, only the IDs count
	return order.ThreeConditions(s)
}

func ackWithoutCondition3(s order.Situation) order.Condition {
	if s.WasWithheld {
		return order.Withheld
	}
	return order.ThreeConditions(s)
}

func isBeforeByProcessID(a, b clock.Timestamp) bool {
	return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.Time, b.Time)) < 0
}
