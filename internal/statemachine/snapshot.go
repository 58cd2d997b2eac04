package statemachine

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/tomcast"
)

// A snapshot is the machine's own metadata, and then the application's state:
//
//	| size of the preamble: 4 bytes | preamble | state |
//
// The digest covers only the state. Results from different application versions
// may differ, and remain stored long after every node is upgraded.
type preamble struct {
	view      viewID
	lastIndex uint64
	results   keyedResults
	outcomes  outcomes
}

const (
	preambleFormat  = 2
	maxPreambleSize = 2 * MaxResultBytes
	// maxResultPages has a margin, since two adjacent pages hold nearly resultPageSize bytes.
	maxResultPages = 4 * MaxResultBytes / resultPageSize
)

func (p *preamble) Code(c *codec.Coder) {
	format := uint8(preambleFormat)
	codec.Uint(c, &format)
	c.Require(format == 1 || format == preambleFormat, "the snapshot preamble has a newer format")
	codec.Uint(c, &p.view.epoch)
	codec.Uint(c, &p.view.recoveredMicros)
	if format == 1 {
		p.results = decodeFormat1Results(c)
		return
	}
	codec.Uint(c, &p.lastIndex)
	codec.Uint(c, &p.results.addedCount)
	for i := range p.results.queues {
		queue := &p.results.queues[i]
		codec.Slice(c, &queue.sealed, maxResultPages, codeResultPage)
		codeResultPage(c, &queue.open)
	}
	codec.Uint(c, &p.outcomes.evictedIndex)
	codec.Slice(c, &p.outcomes.sealed, maxOutcomeBlocks, codeOutcomeBlock)
	codeOutcomeBlock(c, &p.outcomes.open)
}

func codeResultPage(c *codec.Coder, page *resultPage) {
	codec.Uint(c, &page.firstIndex)
	codec.Uint(c, &page.addedCount)
	codec.Uint(c, &page.expiresAt)
	c.Bytes(&page.records)
	if c.Decoding() {
		page.records = append([]byte(nil), page.records...) // so that no page pins the whole preamble
	}
}

func codeOutcomeBlock(c *codec.Coder, block *outcomeBlock) {
	codec.Uint(c, &block.number)
	codec.Uint(c, &block.refusedBits)
	codec.Uint(c, &block.rejectedBits)
}

// decodeFormat1Results reads a list of results, whose keys have no time.
func decodeFormat1Results(c *codec.Coder) keyedResults {
	type result struct {
		index   uint64
		encoded []byte
	}
	var results []result
	codec.Slice(c, &results, tomcast.KeyWindow, func(c *codec.Coder, result *result) {
		codec.Uint(c, &result.index)
		c.Bytes(&result.encoded)
	})
	var log keyedResultLog
	for _, result := range results {
		log.add(result.index, result.encoded, time.Time{}, 0)
	}
	return log.capture()
}

func (p *preamble) writeTo(writer io.Writer) error {
	encoded := new(codec.Coder).Append(make([]byte, 4), p)
	binary.BigEndian.PutUint32(encoded, uint32(len(encoded)-4))
	_, err := writer.Write(encoded)
	return err
}

func (p *preamble) readFrom(reader io.Reader) error {
	var size uint32
	err := binary.Read(reader, binary.BigEndian, &size)
	if err != nil {
		return err
	}
	if size > maxPreambleSize {
		return fmt.Errorf("the snapshot was not written by a replica: its preamble size %d exceeds %d", size, maxPreambleSize)
	}
	encoded := make([]byte, size)
	_, err = io.ReadFull(reader, encoded)
	if err != nil {
		return err
	}
	return codec.Decode(encoded, p)
}

// Snapshot captures the state, the last view and the keyed results. Its cost does
// not depend on the number of results until Write is called. An error leaves the
// machine usable.
func (m *Core[S]) Snapshot() (tomcast.Snapshot, error) {
	snapshot, err := m.snapshotter.Snapshot()
	if err != nil || snapshot.Write == nil {
		return snapshot, err // the node reports both cases
	}
	captured := preamble{view: m.views.last, lastIndex: m.lastIndex, results: m.keyedResults.capture(), outcomes: m.outcomes.capture()}
	writeState := snapshot.Write
	snapshot.Write = func(writer io.Writer) error {
		err := captured.writeTo(writer)
		if err != nil {
			return err
		}
		return writeState(writer)
	}
	return snapshot, nil
}

// Restore replaces what Snapshot captures. Unless the snapshot precedes the first
// view, the next call must be OnView with the snapshot's view.
func (m *Core[S]) Restore(reader io.Reader) error {
	var stored preamble
	err := stored.readFrom(reader)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	m.views.last = stored.view
	m.views.expectsRepeat = true
	m.keyedResults.replace(stored.results)
	m.outcomes.replace(stored.outcomes)
	m.lastIndex = stored.lastIndex
	m.calls.removeCompleted()
	return m.restoreState(reader)
}

func (m *Core[S]) restoreState(reader io.Reader) error {
	m.isMutating = true
	err := m.snapshotter.Restore(reader)
	if err != nil {
		return err
	}
	if m.hooks.afterRestore != nil {
		m.hooks.afterRestore()
	}
	m.isMutating = false
	return nil
}
