package engine

import (
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// A follower may be sent streamWindows send windows beyond what it has processed,
// and may trail by bufferWindows before it has to read from the store instead.
const (
	streamWindows = 2
	bufferWindows = 4
)

// streamSet buffers the latest delivered entries, to push them to followers
// without a round trip for each. The entries are shared with the store's cache.
type streamSet struct {
	windowBytes uint64
	// enabled is false while no peer follows, so that the buffer then costs nothing.
	enabled bool
	start   membership.Position // just before entries
	entries []streamEntry
}

type streamEntry struct {
	entry      *history.Entry
	after      membership.Position
	fullyAcked bool
}

// stream is one follower's subscription.
type stream struct {
	requestID uint64
	// startBytes is where it began, and sent how far it has been sent.
	startBytes uint64
	sent       membership.Position
	// announced is set once the follower has been notified that it has caught up.
	announced bool
}

func (s *streamSet) reset(position membership.Position) {
	s.start = position
	s.entries = nil
}

func (s *streamSet) append(delivered history.Delivered, fullyAcked bool) {
	if !s.enabled {
		s.reset(delivered.After)
		return
	}
	s.entries = append(s.entries, streamEntry{delivered.Entry, delivered.After, fullyAcked})
}

// trim drops the entries that are beyond the buffer's limit.
func (s *streamSet) trim(end membership.Position) {
	if !s.enabled {
		s.reset(end)
	}
	for len(s.entries) > 0 && s.entries[0].after.Bytes+bufferWindows*s.windowBytes < end.Bytes {
		s.start = s.entries[0].after
		s.entries[0] = streamEntry{}
		s.entries = s.entries[1:]
	}
}

// dropModified empties the buffer if the application has modified the payload of an entry
// after the given position. The store still has the original.
func (s *streamSet) dropModified(afterEntries uint64) {
	if afterEntries < s.start.Entries {
		return
	}
	isModified := func(e streamEntry) bool { return history.Checksum(e.entry.Body) != e.entry.BodyChecksum }
	if slices.ContainsFunc(s.entries[afterEntries-s.start.Entries:], isModified) {
		s.reset(s.entries[len(s.entries)-1].after)
	}
}

// findPosition returns the position at the given entry count, if the buffer reaches back to it.
func (s *streamSet) findPosition(entries uint64) (membership.Position, bool) {
	if entries <= s.start.Entries {
		return s.start, entries == s.start.Entries
	}
	return s.entries[entries-s.start.Entries-1].after, true
}

// push sends a follower what its window allows. It reports false if the stream has
// ended, because the follower has fallen behind the buffer.
func (s *streamSet) push(follower *stream, processedBytes uint64, send func(wire.Frame)) bool {
	if follower.sent.Entries < s.start.Entries {
		send(&wire.FetchDone{RequestID: follower.requestID, Result: wire.FetchMore})
		return false
	}
	limit := max(follower.startBytes, processedBytes) + streamWindows*s.windowBytes
	for _, next := range s.entries[follower.sent.Entries-s.start.Entries:] {
		if follower.sent.Bytes >= limit {
			return true
		}
		send(&wire.CatchUpEntry{RequestID: follower.requestID, FullyAcked: next.fullyAcked, Entry: next.entry})
		follower.sent = next.after
	}
	if !follower.announced {
		follower.announced = true
		send(&wire.FetchDone{RequestID: follower.requestID, Result: wire.FetchStreaming})
	}
	return true
}
