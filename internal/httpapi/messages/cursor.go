package messages

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/tomcast"
)

// backwardWindow is how many indexes findStartOfLast examines at a time.
const backwardWindow = 4096

// cursor is a position in the log, and a filter. It skips only what the state shows
// to have none of its topics.
type cursor struct {
	cache  *pageCache
	topics []string // empty for all messages
	hashes []logstate.TopicHash
	// minTimeMicros excludes the messages with an earlier group time.
	minTimeMicros int64

	after uint64
	// isVerified means that after is in this node's history. A client's may instead be
	// an index that a recovery lost, which only a read of the next index detects.
	isVerified bool
}

func newCursor(cache *pageCache, topics []string) cursor {
	c := cursor{cache: cache, topics: topics}
	for _, topic := range topics {
		c.hashes = append(c.hashes, logstate.HashTopic(topic))
	}
	return c
}

// matches reports whether the reader is to be given a record.
func (c *cursor) matches(r *record, data []byte) bool {
	if r.isHidden || r.origin.TimeMicros < c.minTimeMicros {
		return false
	}
	if len(c.topics) == 0 {
		return true
	}
	for topic := range bytes.SplitSeq(r.getTopics(data), []byte(",")) {
		if slices.Contains(c.topics, string(topic)) {
			return true
		}
	}
	return false
}

// skipDropped moves past the indexes up to droppedIndex if they had no message for the reader.
func (c *cursor) skipDropped(droppedIndex uint64) error {
	if c.after >= droppedIndex {
		return nil
	}
	log := c.cache.log
	if len(c.topics) == 0 || log.node.AppliedIndex() < droppedIndex || log.state.MayHaveMessages(c.topics, c.after, droppedIndex) {
		return &tomcast.DroppedError{After: c.after, Resume: droppedIndex}
	}
	c.after = droppedIndex
	c.isVerified = true
	return nil
}

// getRecords returns the next consecutive records up to end, an applied index, or none
// if there are no more. Some may not match. It may advance c.after, and the caller
// advances that over the records that it consumes.
func (c *cursor) getRecords(ctx context.Context, end uint64) ([]record, []byte, error) {
	for c.after < end {
		through, found := c.seekSpan(end)
		if !found {
			break
		}
		records, data, err := c.cache.getRecords(ctx, c.after, through)
		if dropped, ok := errors.AsType[*tomcast.DroppedError](err); ok && c.skipDropped(dropped.Resume) == nil && c.after == dropped.Resume {
			continue
		}
		if len(records) == 0 {
			return nil, nil, err
		}
		c.isVerified = true
		through = min(max(through, records[0].index), end) // indexes jump at a recovery
		return records[:sort.Search(len(records), func(i int) bool { return records[i].index > through })], data, nil
	}
	return nil, nil, nil
}

// seekSpan moves to the next range that may have a matching message, and returns its last index.
func (c *cursor) seekSpan(end uint64) (last uint64, found bool) {
	switch {
	case len(c.topics) == 0:
		return end, true
	case !c.isVerified:
		return c.after + 1, true
	}
	first, last, found := c.cache.log.state.FindSpan(c.hashes, c.after, end)
	if found {
		c.after = first - 1
	} else {
		c.after = end
	}
	return last, found
}

// findStartOfLast returns the index after which the last count matching messages up
// to end begin. It goes back no further than droppedIndex.
func (c *cursor) findStartOfLast(ctx context.Context, count, droppedIndex, end uint64) (uint64, error) {
	for count > 0 {
		if len(c.topics) > 0 {
			end = c.cache.log.state.FindLast(c.hashes, end)
		}
		if end <= droppedIndex {
			return droppedIndex, nil
		}
		start := end - min(end-droppedIndex, backwardWindow)
		indexes, err := c.collectMatches(ctx, start, end)
		if lost, ok := errors.AsType[*driver.LostIndexError](err); ok {
			indexes, err = c.collectMatches(ctx, lost.RecoveryIndex, end)
			start = lost.LastKeptIndex
		}
		if dropped, ok := errors.AsType[*tomcast.DroppedError](err); ok && dropped.Resume > droppedIndex {
			droppedIndex = dropped.Resume
			continue
		}
		if err != nil {
			return 0, err
		}
		if uint64(len(indexes)) >= count {
			return indexes[uint64(len(indexes))-count] - 1, nil
		}
		count -= uint64(len(indexes))
		end = start
	}
	return end, nil
}

// collectMatches returns the indexes of the matching messages above after and up to end.
func (c *cursor) collectMatches(ctx context.Context, after, end uint64) (indexes []uint64, err error) {
	scan := *c
	scan.after = after
	scan.isVerified = true
	for {
		records, data, err := scan.getRecords(ctx, end)
		if len(records) == 0 {
			return indexes, err
		}
		for i := range records {
			if scan.matches(&records[i], data) {
				indexes = append(indexes, records[i].index)
			}
		}
		scan.after = records[len(records)-1].index
	}
}
