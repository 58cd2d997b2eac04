package engine

import "github.com/tomcast/tomcast/internal/protocol/wire"

func (e *Engine) onFetch(p *peer, frame *wire.Fetch) {
	p.fetch = frame
	p.stream = nil
	// The follower resends all of these on its new stream.
	p.forwards = forwardQueue{}
}

// serveFollowers answers the fetches that can be answered, and feeds the streams.
func (e *Engine) serveFollowers() {
	hasFollowers := false
	for _, p := range e.peers.all {
		if p.fetch != nil && p.fetch.After.Entries <= e.metadata.Entries && !e.stateCheck.isSeedPending() {
			e.serveFetch(p)
		}
		if p.stream != nil && !e.streams.push(p.stream, p.status.ProcessedBytes, func(frame wire.Frame) { e.send(p, frame) }) {
			p.stream = nil
		}
		hasFollowers = hasFollowers || p.stream != nil || p.up && p.status != nil && !e.members().HasProcess(p.id)
	}
	e.streams.enabled = hasFollowers
	e.streams.trim(e.metadata.Position)
}

// serveFetch starts a stream if the buffer reaches back to the peer's position, and
// otherwise leaves the request to the driver, which reads from the store.
func (e *Engine) serveFetch(p *peer) {
	fetch := p.fetch
	p.fetch = nil
	e.streams.dropModified(fetch.After.Entries)
	position, isBuffered := e.streams.findPosition(fetch.After.Entries)
	needsSnapshot := fetch.NeedsInitialState || fetch.After.Entries < e.state.Verification.MinSeedEntries
	switch {
	case p.forked || isBuffered && position != fetch.After:
		e.send(p, &wire.FetchDone{RequestID: fetch.RequestID, Result: wire.FetchForked})
	case fetch.Follow && isBuffered && !needsSnapshot:
		p.stream = &stream{requestID: fetch.RequestID, startBytes: position.Bytes, sent: position}
		e.streams.enabled = true
	default:
		e.out.Fetches = append(e.out.Fetches, FetchRequest{p.id, fetch})
	}
}
