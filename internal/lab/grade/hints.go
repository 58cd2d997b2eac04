package grade

import (
	"fmt"
	"maps"
	"slices"
)

// Hints interpret a run as the lecture's algorithm, using the message kinds "update"
// and "ack". They never affect a grade.

func (r *run) sortUpdatesByTimestamp() []string {
	return slices.SortedFunc(maps.Keys(r.timestamps), func(a, b string) int { return r.timestamps[a].Compare(r.timestamps[b]) })
}

// explainEarlyDelivery returns a hint if m delivers name before an earlier update, or else "".
func (r *run) explainEarlyDelivery(m *member, name string) string {
	for _, earlier := range r.sortUpdatesByTimestamp() {
		if earlier == name {
			break
		}
		switch issuer := r.timestamps[earlier].Process; {
		case slices.Contains(m.delivered, earlier):
		case m.hasUpdate[earlier]:
			return fmt.Sprintf("P%d already held the earlier %s when it delivered %s. Sort the queue by (clock, process ID), and deliver only its head.",
				m.id, r.formatUpdate(earlier), name)
		case slices.Contains(m.acksFrom[name], issuer):
			return fmt.Sprintf("P%d acked %s while its own earlier %s was pending, and that ack overtook %[3]s on the way to P%d. Hold such an ack until condition 3 holds.",
				issuer, name, earlier, m.id)
		case issuer == r.timestamps[name].Process:
			return fmt.Sprintf("%s overtook the earlier %s on the way from P%d to P%d. So an update cannot stand for its issuer's ack: "+
				"the issuer must ack it by the same three conditions.", name, earlier, issuer, m.id)
		default:
			return fmt.Sprintf("P%d delivered %s with no ack from P%d, whose earlier %s had not reached it. Only acks from every process show that nothing earlier can still arrive.",
				m.id, name, issuer, r.formatUpdate(earlier))
		}
	}
	return ""
}

// explainMissingDelivery returns a hint for name, the earliest update that m never delivered.
func (r *run) explainMissingDelivery(m *member, name string) string {
	issuer := r.timestamps[name].Process
	for _, p := range r.members {
		if !p.hasUpdate[name] {
			return fmt.Sprintf(`P%d never received a message of kind "update" for %s. Send each update to every other process.`, p.id, name)
		}
	}
	for _, p := range r.members {
		if p.id != issuer && !p.acked[name] {
			return r.explainMissingAck(p, name)
		}
	}
	for _, p := range r.members {
		if p != m && p.id != issuer && !slices.Contains(m.acksFrom[name], p.id) {
			return fmt.Sprintf("P%d acked %s, but not to P%d. Acks go to every process.", p.id, name, m.id)
		}
	}
	if m.hasEarlyAck[name] {
		return explainEarlyAck(m, name)
	}
	if m.id != issuer && !r.members[issuer-1].acked[name] {
		return fmt.Sprintf("P%d never sent an ack of its own %s. Is P%d waiting for one? Every process acks every update.", issuer, name, m.id)
	}
	return fmt.Sprintf("Does P%d count its own ack of %s, and the issuer's? Does it look at the head again after each delivery?", m.id, name)
}

func explainEarlyAck(m *member, name string) string {
	return fmt.Sprintf("An ack of %s reached P%d before %[1]s itself. Keep such an ack: it will not be sent again.", name, m.id)
}

func (r *run) explainMissingAck(p *member, name string) string {
	var hasEarlierUpdate bool
	var laterUpdate string
	for _, own := range r.sortUpdatesByTimestamp() {
		switch timestamp := r.timestamps[own]; {
		case timestamp.Process != p.id:
		case timestamp.Before(r.timestamps[name]):
			hasEarlierUpdate = true
		case laterUpdate == "":
			laterUpdate = own
		}
	}
	issuer := r.timestamps[name].Process
	switch {
	case laterUpdate != "" && p.id < issuer:
		return fmt.Sprintf("This is the bare-ID mistake. P%d holds its ack of %s for its own %s, which is later and so is queued behind it. "+
			"Condition 2 must compare whole timestamps (clock, process ID), not process IDs.", p.id, r.formatUpdate(name), r.formatUpdate(laterUpdate))
	case hasEarlierUpdate:
		return fmt.Sprintf("P%d never acked %s, though its own earlier updates have been delivered. That is condition 3: look at held acks again after each delivery.", p.id, name)
	case laterUpdate != "":
		return fmt.Sprintf("P%d never acked %s, though its own %s is later. That is condition 2.", p.id, r.formatUpdate(name), r.formatUpdate(laterUpdate))
	}
	return fmt.Sprintf("P%d never acked %s, though it has nothing of its own pending. That is condition 1.", p.id, name)
}
