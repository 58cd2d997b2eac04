package tomcast

import (
	"sync"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/mesh"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// link adapts a mesh link to [driver.Link].
type link struct {
	*mesh.Link
	bytesAtLastTick uint64 // only the ticker uses it

	// Only the link's reader uses these.
	decoder wire.Codec
	frames  []wire.Frame
}

func (l *link) QueueFrame(frame wire.Frame, codec *wire.Codec) {
	l.Queue(codec.Encode(frame, l.Version()))
}

func hasLinkActivity(peerLink driver.Link) bool {
	l := peerLink.(*link)
	previous := l.bytesAtLastTick
	l.bytesAtLastTick = l.BytesRead()
	return l.bytesAtLastTick != previous
}

// linkTable finds the adapter of a mesh link.
type linkTable struct {
	mu    sync.RWMutex
	links map[*mesh.Link]*link
}

func (t *linkTable) add(meshLink *mesh.Link) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links == nil {
		t.links = map[*mesh.Link]*link{}
	}
	t.links[meshLink] = &link{Link: meshLink}
	return t.links[meshLink]
}

func (t *linkTable) get(meshLink *mesh.Link) *link {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.links[meshLink]
}

func (t *linkTable) remove(meshLink *mesh.Link) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.links[meshLink]
	delete(t.links, meshLink)
	return l
}

// meshHandler keeps the mesh's callbacks out of Node's public methods.
type meshHandler struct{ node *Node }

func (h meshHandler) Connected(meshLink *mesh.Link) { h.node.driver.LinkUp(h.node.links.add(meshLink)) }

func (h meshHandler) Disconnected(meshLink *mesh.Link, err error) {
	h.node.cfg.Logger.Debug("link closed", zap.Uint32("peer", uint32(meshLink.Peer())), zap.Error(err))
	h.node.driver.LinkDown(h.node.links.remove(meshLink))
}

func (h meshHandler) Refused(peer clock.ProcessID) {
	h.node.driver.Step(func(e *engine.Engine) { e.DialRefused(peer) })
}

// Received verifies checksums before the driver takes its lock.
func (h meshHandler) Received(meshLink *mesh.Link, encodedFrames [][]byte) {
	n, l := h.node, h.node.links.get(meshLink)
	var err error
	for _, encoded := range encodedFrames {
		var frame wire.Frame
		frame, err = l.decoder.Decode(encoded)
		if err != nil {
			break
		}
		l.frames = append(l.frames, frame)
		switch frame.(type) {
		case *wire.CatchUpEntry, *wire.SnapshotChunk:
			n.metrics.catchUpBytes.Add(float64(len(encoded)))
		}
	}
	n.driver.Receive(l, l.frames)
	clear(l.frames)
	l.frames = l.frames[:0]
	if err != nil {
		n.cfg.Logger.Warn("closing a link", zap.Uint32("peer", uint32(l.Peer())), zap.Error(err))
		n.driver.LinkDown(l) // at once, or frames after the gap would count
		l.Close()
	}
}
