package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// latencyModel estimates the latency of a send under any choice of members, from
// the round trips and sync times in the voters' heartbeats.
type latencyModel struct {
	nodes      membership.VoterSet
	syncTimes  []time.Duration   // by index in nodes
	roundTrips [][]time.Duration // by two indexes; 0 if not yet measured
}

// newLatencyModel takes statuses that are sorted by process ID.
func newLatencyModel(statuses []*wire.Status) latencyModel {
	var m latencyModel
	for _, status := range statuses {
		m.nodes = append(m.nodes, status.Self)
		m.syncTimes = append(m.syncTimes, status.Timing.TypicalSync)
		m.roundTrips = append(m.roundTrips, make([]time.Duration, len(statuses)))
	}
	for i, status := range statuses {
		for _, roundTrip := range status.Timing.RoundTrips {
			j := slices.IndexFunc(m.nodes, func(node membership.Voter) bool { return node.Process == roundTrip.Peer })
			if j >= 0 {
				m.roundTrips[i][j] = earliest(m.roundTrips[i][j], roundTrip.Time)
				m.roundTrips[j][i] = m.roundTrips[i][j]
			}
		}
	}
	return m
}

// estimateMeanLatency returns the mean over all nodes as senders. A member waits for the
// slowest member's ack. A follower adds the round trip to its best upstream.
func (m latencyModel) estimateMeanLatency(members membership.VoterSet) time.Duration {
	var memberIndexes []int
	for i, node := range m.nodes {
		if members.Has(node) {
			memberIndexes = append(memberIndexes, i)
		}
	}
	if len(memberIndexes) == 0 {
		return 0
	}
	memberLatencies := make([]time.Duration, len(m.nodes))
	for _, sender := range memberIndexes {
		for _, other := range memberIndexes {
			memberLatencies[sender] = max(memberLatencies[sender], m.roundTrips[sender][other]+m.syncTimes[other])
		}
	}
	var total time.Duration
	for sender, node := range m.nodes {
		latency := memberLatencies[sender]
		if !members.Has(node) {
			latency = math.MaxInt64
			for _, upstream := range memberIndexes {
				latency = min(latency, m.roundTrips[sender][upstream]+memberLatencies[upstream])
			}
		}
		total += latency
	}
	return total / time.Duration(len(m.nodes))
}

// findFastestMembers returns the subset of candidates, of at least minSize, with the
// lowest mean latency. It tries each candidate together with its nearest neighbours.
func (m latencyModel) findFastestMembers(candidates membership.VoterSet, minSize int) membership.VoterSet {
	fastest := candidates
	var indexes []int
	for i, node := range m.nodes {
		if candidates.Has(node) {
			indexes = append(indexes, i)
		}
	}
	for _, center := range slices.Clone(indexes) {
		slices.SortFunc(indexes, func(a, b int) int {
			return cmp.Or(cmp.Compare(m.roundTrips[center][a]+m.syncTimes[a], m.roundTrips[center][b]+m.syncTimes[b]), cmp.Compare(a, b))
		})
		var members membership.VoterSet
		for _, i := range indexes {
			members = members.With(m.nodes[i])
			if len(members) >= minSize && m.estimateMeanLatency(members) < m.estimateMeanLatency(fastest) {
				fastest = members
			}
		}
	}
	return fastest
}

// meetsChangeThreshold reports whether a view's latency gains a quarter, and 2 ms.
func meetsChangeThreshold(proposed, current time.Duration) bool {
	return current-proposed >= max(current/4, 2*time.Millisecond)
}

// meetsExclusionThreshold has lower thresholds than meetsChangeThreshold. With equal ones,
// noise in the measurements would move a node in and out of the view for ever.
func meetsExclusionThreshold(without, with time.Duration) bool {
	return with-without >= max(with/10, time.Millisecond)
}
