package mesh

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
)

// discovery spreads the addresses of core nodes with memberlist, over the mesh's
// port and TLS.
//
// A node joins each core peer that it links to, one at a time. Of any two of its
// peers the later thus learns of the earlier and dials it, so a connected group
// becomes a full mesh. While a peer is disconnected, the node also rejoins
// periodically, in case that peer has a new address.
//
// memberlist's own timers are disabled. Its probes would duplicate the node's
// heartbeats, outlive Close, and permanently drop the far side of a partition. A
// fully connected group sends no gossip.
type discovery struct {
	mesh    *Mesh
	wake    chan struct{}
	streams chan net.Conn
	stale   atomic.Bool // the list holds an evicted peer, an old address, or a peer that is now a leaf
}

// placeholder is every member's address in memberlist, which accepts only IP
// addresses. It is never dialed: members are dialed by name, and the real address
// is the metadata.
const placeholder = "127.0.0.1:1"

func newDiscovery(m *Mesh) *discovery {
	return &discovery{mesh: m, wake: make(chan struct{}, 1), streams: make(chan net.Conn)}
}

func (d *discovery) run() {
	cfg := memberlist.DefaultLANConfig()
	cfg.Name = formatMemberName(d.mesh.cfg.ID)
	cfg.Transport, cfg.Delegate, cfg.Alive = d, d, d
	cfg.ProbeInterval, cfg.GossipInterval, cfg.PushPullInterval = 0, 0, 0
	cfg.TCPTimeout = d.mesh.handshakeTimeout()
	cfg.EnableCompression = false
	cfg.Logger, _ = zap.NewStdLogAt(d.mesh.log.Named("memberlist"), zap.DebugLevel) // the level is valid
	// memberlist has no call to drop a member, so an eviction needs a new list. So does
	// a new address: memberlist accepts one only with a higher incarnation number, and
	// a restarted node's is 1 again.
	for d.mesh.ctx.Err() == nil {
		list, err := memberlist.Create(cfg)
		if err != nil {
			d.mesh.log.Error("peer discovery is disabled", zap.Error(err))
			return
		}
		d.joinLoop(list)
		_ = list.Shutdown() // always nil
	}
}

// joinLoop returns when the mesh closes or the list is stale.
func (d *discovery) joinLoop(list *memberlist.Memberlist) {
	ticker := time.NewTicker(d.mesh.handshakeTimeout() / 2)
	defer ticker.Stop()
	var joined []*Link
	for rejoin := false; ; {
		links, incomplete := d.mesh.expirePeers()
		if d.stale.Swap(false) {
			return
		}
		joined = slices.DeleteFunc(joined, (*Link).isClosed)
		if rejoin && incomplete && len(joined) > 0 {
			i := rand.IntN(len(joined))
			joined = slices.Delete(joined, i, i+1)
		}
		for _, l := range links {
			if slices.Contains(joined, l) {
				continue
			}
			if _, err := list.Join([]string{formatMemberName(l.Peer()) + "/" + placeholder}); err == nil {
				joined = append(joined, l)
			}
		}
		select {
		case <-ticker.C:
			rejoin = true
		case <-d.wake:
			rejoin = false
		case <-d.mesh.ctx.Done():
			return
		}
	}
}

func formatMemberName(id clock.ProcessID) string { return strconv.FormatUint(uint64(id), 10) }

func parseMemberName(name string) clock.ProcessID {
	id, err := strconv.ParseUint(name, 10, 32)
	if err != nil {
		return 0
	}
	return clock.ProcessID(id)
}

// gossipConn is a peerConn that reports when memberlist has closed it.
type gossipConn struct {
	*peerConn
	onClose func()
}

func (c gossipConn) Close() error {
	defer c.onClose()
	return c.peerConn.Close()
}

// serveStream passes an accepted connection to memberlist and waits until it is done,
// which its own Shutdown does not.
func (d *discovery) serveStream(conn *peerConn) {
	defer closeOnCancel(d.mesh.ctx, conn)()
	done := make(chan struct{})
	select {
	case d.streams <- gossipConn{conn, sync.OnceFunc(func() { close(done) })}:
		<-done
	case <-d.mesh.ctx.Done():
		_ = conn.Close()
	}
}

// NotifyAlive is called for every member in an exchange. Only directly connected
// peers enter the list and are gossiped. Otherwise a dead peer's address would
// never expire.
func (d *discovery) NotifyAlive(n *memberlist.Node) error {
	reported := peerAddress{parseMemberName(n.Name), string(n.Meta)}
	verified := d.mesh.recordGossipedAddress(reported)
	if verified || reported.id == d.mesh.cfg.ID {
		return nil
	}
	return errNoLink
}

var errNoLink = errors.New("the member is not linked")

// DialAddressTimeout opens a gossip stream to a linked peer.
func (d *discovery) DialAddressTimeout(a memberlist.Address, _ time.Duration) (net.Conn, error) {
	m := d.mesh
	var l *Link
	m.mu.Lock()
	if p := m.peers[parseMemberName(a.Name)]; p != nil && p.isLinked() {
		l = p.link
	}
	m.mu.Unlock()
	if l == nil {
		return nil, errNoLink
	}
	h := m.newHello(l.Peer())
	h.gossip = true
	conn, err := m.exchangeHellosAsDialer(l.ctx, l.conn.dialAddr, h)
	if err != nil {
		return nil, err
	}
	stop := closeOnCancel(l.ctx, conn)
	return gossipConn{conn, func() { stop() }}, nil
}

func (d *discovery) NodeMeta(int) []byte       { return []byte(d.mesh.Addr()) }
func (d *discovery) StreamCh() <-chan net.Conn { return d.streams }

func (*discovery) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.ParseIP(parseHost(placeholder)), 1, nil
}

// The rest of memberlist's Transport and Delegate is for packets and user data,
// of which there are none.

func (*discovery) DialTimeout(string, time.Duration) (net.Conn, error) { return nil, errNoLink }
func (*discovery) WriteTo([]byte, string) (time.Time, error)           { return time.Now(), nil }
func (*discovery) WriteToAddress([]byte, memberlist.Address) (time.Time, error) {
	return time.Now(), nil
}
func (*discovery) PacketCh() <-chan *memberlist.Packet { return nil }
func (*discovery) Shutdown() error                     { return nil }
func (*discovery) NotifyMsg([]byte)                    {}
func (*discovery) GetBroadcasts(int, int) [][]byte     { return nil }
func (*discovery) LocalState(bool) []byte              { return nil }
func (*discovery) MergeRemoteState([]byte, bool)       {}
