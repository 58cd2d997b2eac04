package messages

import (
	"context"
	"slices"
	"sync"
)

// minPageCost limits the number of pages, which a lookup scans.
const minPageCost = 32 << 10

// pageCache is the only memory that streams share, and their only access to the
// node's history. A stream references no page while it writes to its client, so
// any page can be evicted at any time, and a stalled client pins nothing.
//
// Pages come from one loader, which serves cache misses in turn, and from the
// [feed]. The node therefore sees two readers, however many streams there are.
type pageCache struct {
	log      replicatedLog
	maxBytes int
	// loader holds its one element while no stream is loading a page.
	loader chan *pageReader

	mu          sync.Mutex
	pages       []*page // least recently used first
	usedBytes   int
	streamCount int
}

func newPageCache(log replicatedLog, maxBytes int) *pageCache {
	c := &pageCache{log: log, maxBytes: maxBytes, loader: make(chan *pageReader, 1)}
	c.loader <- &pageReader{log: log}
	return c
}

// addStream keeps the cache populated until the matching removeStream.
func (c *pageCache) addStream() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streamCount++
}

func (c *pageCache) removeStream() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streamCount--
	if c.streamCount == 0 {
		c.pages = nil
		c.usedBytes = 0
		<-c.loader // does not block, because only streams take it
		c.loader <- &pageReader{log: c.log}
	}
}

// getRecords returns at least one record after the given index, and the data that
// they refer to, or no records at the end of the history. It may read the disk,
// up to the applied index through.
func (c *pageCache) getRecords(ctx context.Context, after, through uint64) ([]record, []byte, error) {
	records, data := c.lookUp(after)
	if records != nil {
		return records, data, nil
	}
	var loader *pageReader
	select {
	case loader = <-c.loader:
		defer func() { c.loader <- loader }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	records, data = c.lookUp(after) // another stream may have loaded it meanwhile
	if records != nil {
		return records, data, nil
	}
	p, err := loader.readPage(after, through)
	if p == nil {
		return nil, nil, err
	}
	c.insert(p)
	return p.records, p.data, nil
}

func (c *pageCache) lookUp(after uint64) ([]record, []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for position, p := range slices.Backward(c.pages) {
		records := p.findRecordsAfter(after)
		if records != nil {
			c.pages = append(slices.Delete(c.pages, position, position+1), p)
			return records, p.data
		}
	}
	return nil, nil
}

func (c *pageCache) insert(p *page) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usedBytes += max(p.sizeBytes(), minPageCost)
	for c.usedBytes > c.maxBytes && len(c.pages) > 0 {
		c.usedBytes -= max(c.pages[0].sizeBytes(), minPageCost)
		c.pages[0] = nil
		c.pages = c.pages[1:]
	}
	c.pages = append(c.pages, p)
}
