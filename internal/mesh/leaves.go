package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
)

// Leaves take no part in gossip. Instead each core node sends each of its leaves
// the addresses of the core nodes that it is linked to, in a control frame, when
// the leaf connects and whenever that list changes. An idle group sends nothing.

// MaxLeaves is how many leaves a node links to. Another is rejected with ErrPeerLimit.
const MaxLeaves = 1024

// DialOnlyAddr returns the source address that a dial-only node passes to
// Network.Dial. Tests use it to inject faults on a transport.Memory.
func DialOnlyAddr(id clock.ProcessID) string { return fmt.Sprintf("dial-only:%d", id) }

func (m *Mesh) sourceAddress() string {
	if m.cfg.DialOnly {
		return DialOnlyAddr(m.cfg.ID)
	}
	return m.cfg.Advertise
}

type peerAddress struct {
	id   clock.ProcessID
	addr string
}

func (a *peerAddress) Code(c *codec.Coder) {
	codec.Uint(c, &a.id)
	c.String(&a.addr, maxAddressLength)
}

// addressList is the content of a control frame. A reader ignores what follows
// it, so a later release may append fields.
type addressList []peerAddress

func (l *addressList) Code(c *codec.Coder) { codec.Values(c, l, maxCorePeers) }

// listCoreAddresses returns the linked core nodes, in order of ID. The caller holds m.mu.
func (m *Mesh) listCoreAddresses() (list addressList) {
	for _, link := range m.listLinks(false) {
		list = append(list, peerAddress{link.Peer(), link.conn.remote.addr})
	}
	slices.SortFunc(list, func(a, b peerAddress) int { return cmp.Compare(a.id, b.id) })
	return list[:min(len(list), maxCorePeers)]
}

// announceLoop runs on a core node, and keeps each leaf's list up to date.
func (m *Mesh) announceLoop() {
	for {
		select {
		case <-m.announce:
		case <-m.ctx.Done():
			return
		}
		m.mu.Lock()
		list := m.listCoreAddresses()
		leafLinks := m.listLinks(true)
		m.mu.Unlock()
		frame := codec.Encode(&list)
		for _, link := range leafLinks {
			if !slices.Equal(link.sentAddresses, list) {
				link.sentAddresses = list
				link.queueFrame(controlBit, frame, nil)
				link.Flush()
			}
		}
	}
}

func (m *Mesh) receiveAddressList(link *Link, frame []byte) error {
	var list addressList
	if _, err := new(codec.Coder).DecodePrefix(frame, &list); err != nil {
		return fmt.Errorf("control frame: %w", err)
	}
	for _, reported := range list {
		m.recordGossipedAddress(reported)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	link.receivedAddresses = list
	return nil
}

// expiryLoop runs on a leaf. On a core node, discovery calls expirePeers.
func (m *Mesh) expiryLoop() {
	ticker := time.NewTicker(gossipedPeerTTL / 10)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.expirePeers()
		case <-m.ctx.Done():
			return
		}
	}
}

// shouldDial reports whether to dial p while it has no link. The caller holds m.mu.
func (m *Mesh) shouldDial(p *peer) bool {
	switch {
	case !p.leaf:
		return true
	case m.cfg.Leaf:
		return len(m.listLinks(false)) == 0 // its rejection may name a core node
	}
	return p.configuredAddr != ""
}

// pickCoreAddress returns a linked core node, or the zero value if there is none.
func (m *Mesh) pickCoreAddress() peerAddress {
	m.mu.Lock()
	defer m.mu.Unlock()
	if list := m.listCoreAddresses(); len(list) > 0 {
		return list[0]
	}
	return peerAddress{}
}

// recordLeafRejection records that a dialed peer is a leaf, and the core node that it named.
func (m *Mesh) recordLeafRejection(id clock.ProcessID, core peerAddress) {
	m.mu.Lock()
	if p := m.peers[id]; p != nil && !p.isLinked() {
		p.leaf = true
	}
	m.mu.Unlock()
	m.recordGossipedAddress(core)
}

// handleLinkClosed runs after the Handler is done with link.
func (m *Mesh) handleLinkClosed(link *Link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch p := link.owner; {
	case m.cfg.Leaf:
		for _, other := range m.peers {
			if other.leaf {
				notify(other.wake) // shouldDial may have changed
			}
		}
	case !link.PeerIsLeaf():
		notify(m.announce)
	case m.peers[p.id] == p && p.leaf && p.isEvictable():
		m.evictPeer(p) // a leaf redials by itself, and may have a new ID at each start
	}
}
