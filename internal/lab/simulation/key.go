package simulation

import (
	"encoding/binary"
)

// AppendKey appends bytes that are equal for two states only if the same verdicts
// are reachable from both. Ticks are omitted, because a search ignores them.
func (s *State) AppendKey(key []byte) []byte {
	// Clocks only affect new timestamps, so they are irrelevant after the last issue,
	// unless an upstream may still stamp a forwarded update.
	includeClocks := s.issued != 1<<len(s.scenario.Updates)-1 || len(s.scenario.Exclusions) > 0
	key = appendUvarints(key, uint64(s.issued), uint64(s.attemptedExclusions))
	key = appendBool(key, s.canChangeView)
	for _, p := range s.allProcesses() {
		key = s.appendProcessKey(key, p, includeClocks)
	}
	for _, e := range s.inFlight {
		key = appendUvarints(key, uint64(e.kind)<<6|uint64(e.From)<<3|uint64(e.to))
		if includeClocks {
			key = appendUvarints(key, uint64(e.Sent))
		}
		key = appendBool(key, e.Update != nil)
		if e.Update != nil {
			key = appendUvarints(key, uint64(e.Update.Body), uint64(e.Update.Timestamp.Time))
		}
		key = appendBool(key, e.Ack != nil)
		if e.Ack != nil {
			key = appendUvarints(key, e.Ack.Issued)
			key = appendUvarints(key, e.Ack.Counts...)
		}
	}
	return key
}

func (s *State) appendProcessKey(key []byte, p *process, includeClock bool) []byte {
	key = appendBool(key, s.isMember(p.id))
	key = appendUvarints(key, uint64(len(p.delivered)))
	for _, u := range p.delivered {
		key = appendUvarints(key, uint64(u.Body))
	}
	key = appendBool(key, p.crashed)
	if p.crashed {
		return key
	}
	if includeClock {
		key = appendUvarints(key, uint64(p.readClockTime()))
	}
	if p.core != nil && p.cachedCoreKey == nil {
		p.cachedCoreKey = p.core.AppendState(make([]byte, 0, 64))
	}
	key = append(key, p.cachedCoreKey...)
	if len(s.scenario.Crashes)+len(s.scenario.Exclusions) > 0 && len(p.delivered) > 0 {
		// A view change depends on the last delivered timestamp.
		key = appendUvarints(key, uint64(p.delivered[len(p.delivered)-1].Timestamp.Time))
	}
	return key
}

func appendUvarints(key []byte, values ...uint64) []byte {
	for _, value := range values {
		key = binary.AppendUvarint(key, value)
	}
	return key
}

func appendBool(key []byte, value bool) []byte {
	if value {
		return append(key, 1)
	}
	return append(key, 0)
}
