package mesh

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
)

const (
	// maxCorePeers bounds the peers that are not known to be leaves. At the limit,
	// gossiped addresses are ignored, and a peer that connects replaces the
	// discovered one that has been disconnected longest.
	maxCorePeers = 256
	// A discovered peer is evicted once it has been disconnected for peerTTL, or
	// for gossipedPeerTTL if it never connected. peerTTL is long because two sides
	// of a partition that evict each other never reconnect.
	peerTTL         = 72 * time.Hour
	gossipedPeerTTL = 10 * time.Minute
)

var errLinkReplaced = errors.New("the peer replaced the link")

// Peer is what the mesh knows of another node.
type Peer struct {
	ID clock.ProcessID
	// Addr is empty for a dial-only node.
	Addr      string
	Connected bool
	// Leaf reports whether the peer was a leaf in its latest handshake.
	Leaf bool
	// Refused reports whether the latest dial of every address failed with "connection refused".
	Refused bool
	// Err is why the latest dial of each address failed. It is nil while Connected.
	Err error
}

// peer is guarded by Mesh.mu.
type peer struct {
	id     clock.ProcessID
	ctx    context.Context // ends when the peer is evicted
	cancel context.CancelFunc
	wake   chan struct{} // for dialLoop
	// handlerLock serializes the Handler's calls about this peer. A link holds it
	// from before Connected until after Disconnected.
	handlerLock chan struct{}

	configuredAddr string
	advertisedAddr string // in its latest hello
	gossipedAddr   string // reported by another node
	leaf           bool
	dials          map[string]*dialState

	link           *Link // the latest, perhaps closed; nil if there never was one
	lastSeen       time.Time
	shortLinkCount int // consecutive short-lived links; only dialLoop uses it
}

func (p *peer) isLinked() bool { return p.link != nil && !p.link.isClosed() }

// isEvictable reports whether p is not configured and the Handler is done with it.
func (p *peer) isEvictable() bool {
	return p.configuredAddr == "" && !p.isLinked() && len(p.handlerLock) == 0
}

func (p *peer) isRefusing() bool {
	addrs := p.addresses()
	for _, addr := range addrs {
		if state := p.dials[addr]; state == nil || !isConnectionRefused(state.lastErr) {
			return false
		}
	}
	return len(addrs) > 0
}

func (p *peer) tryLockHandler() bool {
	select {
	case p.handlerLock <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p *peer) unlockHandler() { <-p.handlerLock }

// addresses returns the distinct addresses at which the peer may be.
func (p *peer) addresses() (addrs []string) {
	for _, addr := range []string{p.configuredAddr, p.advertisedAddr, p.gossipedAddr} {
		if addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Peers returns the configured and discovered peers, in order of ID. A leaf that
// is not configured is listed only while it is connected.
func (m *Mesh) Peers() []Peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	peers := make([]Peer, 0, len(m.peers))
	for _, p := range m.peers {
		var errs []error
		for _, addr := range p.addresses() {
			if state := p.dials[addr]; state != nil {
				errs = append(errs, state.lastErr)
			}
		}
		peers = append(peers, Peer{
			ID: p.id, Addr: cmp.Or(p.advertisedAddr, p.configuredAddr, p.gossipedAddr),
			Connected: p.isLinked(), Leaf: p.leaf, Refused: p.isRefusing(), Err: errors.Join(errs...),
		})
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.ID, b.ID) })
	return peers
}

func (m *Mesh) addPeer(id clock.ProcessID) *peer {
	p := &peer{
		id: id, wake: make(chan struct{}, 1), handlerLock: make(chan struct{}, 1),
		dials: map[string]*dialState{}, lastSeen: time.Now(),
	}
	p.ctx, p.cancel = context.WithCancel(m.ctx)
	m.peers[id] = p
	if m.started && m.ctx.Err() == nil {
		m.goroutines.Go(func() { m.dialLoop(p) })
	}
	return p
}

// isAtPeerLimit reports whether the table has no capacity for another leaf, or another core peer.
func (m *Mesh) isAtPeerLimit(leaf bool) bool {
	limit := maxCorePeers
	if leaf {
		limit = MaxLeaves
	}
	if len(m.peers) < limit {
		return false
	}
	count := 0
	for _, p := range m.peers {
		if p.leaf == leaf {
			count++
		}
	}
	return count >= limit
}

// checkAdmission returns why the sender of h cannot have a new link now, if it cannot.
func (m *Mesh) checkAdmission(h hello) rejection {
	p := m.peers[h.from]
	switch {
	case p == nil && m.isAtPeerLimit(h.leaf) && m.findOldestEvictable(h.leaf) == nil:
		return rejection{reason: rejectPeerLimit}
	case p == nil || !p.isLinked():
		return rejection{}
	case p.link.Incarnation() != h.incarnation:
		return rejection{rejectDuplicateID, peerAddress{p.id, p.advertisedAddr}}
	case m.cfg.ID < p.id:
		return rejection{reason: rejectAlreadyLinked}
	}
	return rejection{} // the lower ID decides
}

// installLink makes conn the peer's link, unless checkAdmission rejects it.
func (m *Mesh) installLink(conn *peerConn) (*Link, rejection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	remote := conn.remote
	if rejectCause := m.checkAdmission(remote); rejectCause.reason != notRejected {
		return nil, rejectCause
	}
	p := m.peers[remote.from]
	if p == nil {
		if m.isAtPeerLimit(remote.leaf) {
			if oldest := m.findOldestEvictable(remote.leaf); oldest != nil {
				m.evictPeer(oldest)
			}
		}
		p = m.addPeer(remote.from)
	}
	if old := p.link; p.isLinked() {
		m.goroutines.Go(func() { old.cancelAfterLinger(errLinkReplaced) })
	}
	if p.wasGossiped() && (p.advertisedAddr != remote.addr || remote.leaf) {
		m.discovery.stale.Store(true)
	}
	p.link = m.newLink(conn, p)
	p.advertisedAddr = remote.addr
	p.gossipedAddr = ""
	p.leaf = remote.leaf
	p.lastSeen = time.Now()
	clear(p.dials)
	notify(p.wake)
	return p.link, rejection{}
}

// wasGossiped reports whether the peer may be in memberlist's list.
func (p *peer) wasGossiped() bool { return p.link != nil && !p.link.PeerIsLeaf() }

// serveLink runs a link until it ends, and calls the Handler.
func (m *Mesh) serveLink(link *Link) {
	m.goroutines.Go(link.writeLoop)
	m.goroutines.Go(link.closeWhenCanceled)
	defer m.handleLinkClosed(link)
	select {
	case link.owner.handlerLock <- struct{}{}:
		defer link.owner.unlockHandler()
	case <-link.ctx.Done():
	}
	m.mu.Lock()
	isCurrent := link.owner.link == link && !link.isClosed()
	m.mu.Unlock()
	if !isCurrent {
		return
	}
	if !link.PeerIsLeaf() {
		notify(m.discovery.wake)
	}
	notify(m.announce)
	m.cfg.Handler.Connected(link)
	link.cancel(link.readLoop(m.cfg.Handler, func(frame []byte) error { return m.receiveAddressList(link, frame) }))
	m.cfg.Handler.Disconnected(link, context.Cause(link.ctx))
}

// recordGossipedAddress records that another node reports a core node at an
// address. It returns whether that is verified: whether the peer is linked as a
// core node, and advertised that address itself.
func (m *Mesh) recordGossipedAddress(reported peerAddress) (verified bool) {
	if reported.id == 0 || reported.id == m.cfg.ID || !isValidAddress(reported.addr) {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[reported.id]
	if p == nil {
		if m.isAtPeerLimit(false) {
			return false
		}
		p = m.addPeer(reported.id)
	}
	// This is recorded even while linked: the link may be to an incarnation that has died.
	if !slices.Contains(p.addresses(), reported.addr) {
		p.gossipedAddr = reported.addr
		notify(p.wake)
	}
	if p.isLinked() {
		return !p.leaf && p.advertisedAddr == reported.addr
	}
	if p.leaf { // it has restarted as a core node
		p.leaf = false
		notify(p.wake)
	}
	return false
}

func (m *Mesh) findOldestEvictable(leaf bool) (oldest *peer) {
	for _, p := range m.peers {
		if p.leaf == leaf && p.isEvictable() && (oldest == nil || p.lastSeen.Before(oldest.lastSeen)) {
			oldest = p
		}
	}
	return oldest
}

func (m *Mesh) evictPeer(p *peer) {
	p.cancel()
	delete(m.peers, p.id)
	if p.wasGossiped() {
		m.discovery.stale.Store(true)
	}
}

// listLinks returns the open links to leaves, or to core nodes.
func (m *Mesh) listLinks(leaf bool) (links []*Link) {
	for _, p := range m.peers {
		if p.leaf == leaf && p.isLinked() {
			links = append(links, p.link)
		}
	}
	return links
}

// expirePeers evicts the peers whose TTL has passed. It returns the open links
// to core nodes, and whether any core node lacks one.
func (m *Mesh) expirePeers() (coreLinks []*Link, incomplete bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	coreLinks = m.listLinks(false)
	if len(coreLinks) == 0 {
		return nil, true // this node may be the one that is partitioned
	}
	now := time.Now()
	for _, link := range coreLinks {
		link.owner.lastSeen = now
		for _, reported := range link.receivedAddresses {
			if p := m.peers[reported.id]; p != nil {
				p.lastSeen = now
			}
		}
	}
	for _, p := range m.peers {
		age := now.Sub(p.lastSeen)
		if p.isEvictable() && (age > peerTTL || p.link == nil && age > gossipedPeerTTL) {
			m.evictPeer(p)
		} else if !p.leaf && !p.isLinked() {
			incomplete = true
		}
	}
	return coreLinks, incomplete
}
