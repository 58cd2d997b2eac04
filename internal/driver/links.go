package driver

import (
	"fmt"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// peerLink is a link, and the serving of its peer's requests for history.
type peerLink struct {
	link   Link
	server *CatchUpServer
	// One fetch is served at a time, and a newer one replaces any that waits.
	nextFetch atomic.Pointer[wire.Fetch]
	serving   atomic.Bool
}

// LinkUp reports a new link. It replaces any other to the same peer.
func (d *Driver) LinkUp(link Link) {
	isAccepted := false
	d.Step(func(e *engine.Engine) {
		isAccepted = true
		d.links[link.Peer()] = &peerLink{link: link, server: NewCatchUpServer(d.Store(), link.Peer(), d.cfg.MaxFetchBytes)}
		e.LinkUp(link.Peer(), link.Incarnation(), link.PeerTimeout())
	})
	if !isAccepted {
		link.Close() // the peer dials again after a rebuild
	}
}

// LinkDown reports that a link has closed, or that frames on it were lost.
func (d *Driver) LinkDown(link Link) {
	d.Step(func(e *engine.Engine) {
		if d.isCurrent(link) {
			delete(d.links, link.Peer())
			e.LinkDown(link.Peer())
		}
	})
}

// Receive handles frames that arrived on a link.
func (d *Driver) Receive(link Link, frames []wire.Frame) {
	d.Step(func(e *engine.Engine) {
		if d.isCurrent(link) {
			for _, frame := range frames {
				e.Receive(link.Peer(), frame)
			}
		}
	})
}

func (d *Driver) isCurrent(link Link) bool {
	peer := d.links[link.Peer()]
	return peer != nil && peer.link == link
}

// serveFetch answers a request from the store, off the protocol's path.
func (d *Driver) serveFetch(peer *peerLink, fetch *wire.Fetch) {
	peer.nextFetch.Store(fetch)
	if !peer.serving.CompareAndSwap(false, true) {
		return
	}
	d.host.Go(func() {
		var codec wire.Codec
		for again := true; again; again = peer.nextFetch.Load() != nil && peer.serving.CompareAndSwap(false, true) {
			if fetch := peer.nextFetch.Swap(nil); fetch != nil {
				frames, err := peer.server.Serve(fetch)
				if err != nil && !d.CheckReadError(peer.server.store, err) {
					d.host.OnProblem(fmt.Errorf("cannot read history for node %d: %w", peer.link.Peer(), err))
				}
				for _, frame := range frames {
					peer.link.QueueFrame(frame, &codec)
				}
				peer.link.Flush()
			}
			peer.serving.Store(false)
		}
	})
}
