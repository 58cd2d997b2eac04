package engine

import (
	"time"

	"github.com/tomcast/tomcast/internal/protocol/wire"
)

const (
	// An excluded voter must keep pace for the hold-down time before it returns.
	// That doubles with each exclusion, up to maxHoldDownShift times.
	minHoldDown      = 2 * time.Second
	maxHoldDownShift = 5
	// exclusionResetTime is how long a member must last for its exclusions to be reset.
	exclusionResetTime = 2 * time.Minute
)

// peerSpeed is what this node has measured of one peer, and its record of exclusions.
type peerSpeed struct {
	lastHeartbeatAt time.Duration
	// echoSentAt is the SentAt of its last heartbeat, until that has been echoed.
	echoSentAt time.Duration
	// Round trips that began before validFrom include a pause of this node's own.
	validFrom  time.Duration
	roundTrips recentRange
	// lateness is by how much its heartbeats exceeded their interval.
	lateness recentRange

	invited        bool // to a view change since the last established view
	member         bool // of the last established view
	memberSince    time.Duration
	exclusionCount int
	lastSlowAt     time.Duration
	lastSlowness   Exclusion
	distant        bool // admitting it would raise the latency
}

// recordHeartbeat takes samples from a heartbeat, which the peer sends every interval.
func (s *peerSpeed) recordHeartbeat(status *wire.Status, now, interval time.Duration) {
	s.lateness.add(max(0, now-s.lastHeartbeatAt-interval), now)
	s.lastHeartbeatAt = now
	s.echoSentAt = status.Timing.SentAt
	if status.EchoSentAt > s.validFrom && status.EchoSentAt < now {
		s.roundTrips.add(now-status.EchoSentAt, now)
	}
}

// takeEcho returns the value for [wire.Status.EchoSentAt].
func (s *peerSpeed) takeEcho(now time.Duration) time.Duration {
	sentAt := s.echoSentAt
	s.echoSentAt = 0
	if sentAt == 0 {
		return 0
	}
	return sentAt + now - s.lastHeartbeatAt
}

func (s *peerSpeed) discardPendingSamples(now time.Duration) {
	s.lastHeartbeatAt = now
	s.echoSentAt = 0
	s.validFrom = now
}

// roundTrip returns the network's round trip without queueing, or 0 if unknown.
func (s *peerSpeed) roundTrip() time.Duration { return s.roundTrips.min() }

// peakDelay returns the most that pauses and queueing have recently added to it.
func (s *peerSpeed) peakDelay(now, interval time.Duration) time.Duration {
	return max(s.roundTrips.max(now)-s.roundTrips.min(), s.lateness.max(now), now-s.lastHeartbeatAt-interval)
}

// recordView notes a newly established view. A peer that was a member or was
// invited, and is left out although its link is up, has been excluded.
func (s *peerSpeed) recordView(isMember bool, now time.Duration) {
	if isMember && !s.member {
		s.memberSince = now
		s.lastSlowness = NotExcluded
		s.distant = false
	}
	if !isMember && (s.member || s.invited) {
		if s.member && now-s.memberSince > exclusionResetTime {
			s.exclusionCount = 0
		}
		s.exclusionCount++
		s.lastSlowAt = now
	}
	s.member = isMember
	s.invited = false
}

// recordSlowness restarts the hold-down.
func (s *peerSpeed) recordSlowness(slowness Exclusion, now time.Duration) {
	s.lastSlowAt = now
	s.lastSlowness = slowness
}

// isHeldDown reports whether an excluded peer has yet to keep pace for long enough.
func (s *peerSpeed) isHeldDown(now time.Duration) bool {
	return !s.member && s.exclusionCount > 0 && now < s.lastSlowAt+minHoldDown<<min(s.exclusionCount-1, maxHoldDownShift)
}
