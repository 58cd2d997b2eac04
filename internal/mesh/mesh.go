// Package mesh maintains framed, full-duplex links between the nodes of a group,
// over any transport.Network.
//
// It discovers peers, authenticates them and redials them until it is closed. It
// does no failure detection: its user sends heartbeats, and closes an idle link.
//
// A node is either a core node or a leaf (see [Config.Leaf]). Core nodes form a
// full mesh. A leaf links to every core node and to no other leaf, so the number
// of links grows linearly with the number of leaves.
package mesh

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/transport"
)

// Errors from Open. ErrNeedSecret is also the Peer.Err of a peer that is not on loopback.
var (
	ErrNeedSecret  = errors.New("an address other than loopback needs the group's secret or a TLS configuration")
	ErrShortSecret = errors.New("the secret is too short")
	ErrTLS         = errors.New("unusable TLS configuration")
	ErrListen      = errors.New("cannot listen")
	ErrAdvertise   = errors.New("peers cannot dial the advertised address")
)

// Errors in Peer.Err.
var (
	// ErrDuplicateID means that the peer has a link to another incarnation of this
	// node's ID. After a restart it lasts until the peer sees the old link close.
	ErrDuplicateID = errors.New("duplicate process ID")
	ErrVersion     = errors.New("no wire version in common")
	ErrAuth        = errors.New("authentication failed")
	ErrWrongPeer   = errors.New("wrong process at this address")
	ErrPeerLimit   = errors.New("too many peers")
)

// Causes passed to Handler.Disconnected, besides those of the network.
var (
	ErrClosed   = errors.New("link closed by this node")
	ErrBacklog  = errors.New("the peer is not reading: too many bytes are queued for it")
	ErrChecksum = errors.New("checksum mismatch: the network corrupted data")
)

// Config describes one node's end of the mesh.
type Config struct {
	ID clock.ProcessID
	// Incarnation is random for each run of a node, to distinguish it from another with its ID.
	Incarnation uint64
	// Listen is the address to bind. Port 0 picks a free one.
	Listen string
	// Advertise is where peers dial this node. It defaults to Listen or, if that
	// is every interface, to Peers[ID] or else an address of this machine.
	Advertise string
	// Peers are dialed until Close. One live peer is enough to discover the rest.
	Peers map[clock.ProcessID]string
	// Leaf makes this node link only to core nodes, whose addresses it learns from
	// its links. Its own address is never gossiped, so only a node that has it in
	// Peers dials it.
	Leaf bool
	// DialOnly makes this node a leaf that has no listener and no address. Listen
	// and Advertise are ignored. Its connections on a transport.Memory come from
	// [DialOnlyAddr].
	DialOnly bool
	// Network defaults to TCP.
	Network transport.Network
	// Secret or TLS, but not both, enables mutual TLS.
	Secret []byte
	TLS    *tls.Config
	// Application must be the same at both ends of a link.
	Application string
	// A link uses the highest version that is in the ranges of both its ends.
	MinVersion, MaxVersion uint8
	// Timeout is the node's failure timeout, and the maximum backoff between
	// dials. It defaults to 500 ms.
	Timeout time.Duration
	Logger  *zap.Logger
	Handler Handler
}

// Handler receives link events. Calls about one peer never overlap, and the mesh
// holds no lock during any call. A Handler must not call Mesh.Close.
type Handler interface {
	// Connected precedes any Received on the link.
	Connected(*Link)
	// Received is given the frames that have arrived, each as head and body joined.
	// It may retain each frame, but not the outer slice. The mesh has verified the
	// lengths and the head, and the Handler must verify the body. The link reads
	// nothing until Received returns.
	Received(link *Link, frames [][]byte)
	// Disconnected is called once for each Connected, after the last Received and
	// before Connected for a newer link to the same peer.
	Disconnected(link *Link, err error)
	// Refused is called after each dial that fails with "connection refused",
	// provided that the latest dial of each other address of the peer did too. It
	// is never called between Connected and Disconnected.
	Refused(peer clock.ProcessID)
}

// Mesh is one node's links. Its methods are safe for concurrent use.
type Mesh struct {
	cfg       Config
	log       *zap.Logger
	tls       *tls.Config  // nil for plaintext
	listener  net.Listener // nil if cfg.DialOnly
	pending   pendingHandshakes
	discovery *discovery    // runs only on a core node
	announce  chan struct{} // wakes announceLoop

	ctx        context.Context // ends at Close
	cancel     context.CancelCauseFunc
	goroutines sync.WaitGroup

	mu      sync.Mutex
	started bool
	peers   map[clock.ProcessID]*peer
}

// Open binds the node's port. Nothing is dialed or accepted until Start.
func Open(cfg Config) (*Mesh, error) {
	if cfg.Network == nil {
		cfg.Network = transport.TCP{}
	}
	if cfg.Timeout <= 0 {
		cfg.Timeout = 500 * time.Millisecond
	}
	if cfg.DialOnly {
		cfg.Leaf = true
		cfg.Advertise = ""
	}
	tlsConfig, err := newTLSConfig(cfg.Secret, cfg.TLS)
	if err != nil {
		return nil, err
	}
	m := &Mesh{
		cfg:      cfg,
		log:      cmp.Or(cfg.Logger, zap.NewNop()),
		tls:      tlsConfig,
		announce: make(chan struct{}, 1),
		peers:    map[clock.ProcessID]*peer{},
	}
	if !cfg.DialOnly {
		if err := m.listen(); err != nil {
			return nil, err
		}
	}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.discovery = newDiscovery(m)
	for id, addr := range cfg.Peers {
		if id != cfg.ID {
			m.addPeer(id).configuredAddr = addr
		}
	}
	return m, nil
}

// listen binds cfg.Listen and fills in cfg.Advertise.
func (m *Mesh) listen() error {
	if err := m.checkPlaintextAddress(m.cfg.Listen); err != nil {
		return err
	}
	listener, err := m.cfg.Network.Listen(m.cfg.Listen)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrListen, err)
	}
	m.cfg.Advertise, err = m.resolveAdvertiseAddress(listener.Addr())
	if err != nil {
		_ = listener.Close()
		return err
	}
	m.listener = listener
	return nil
}

// Start begins to accept and dial, and to call the Handler.
func (m *Mesh) Start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.started || m.ctx.Err() != nil {
		return
	}
	m.started = true
	if m.listener != nil {
		m.goroutines.Go(m.acceptLoop)
	}
	if m.cfg.Leaf {
		m.goroutines.Go(m.expiryLoop)
	} else {
		m.goroutines.Go(m.discovery.run)
		m.goroutines.Go(m.announceLoop)
	}
	for _, p := range m.peers {
		m.goroutines.Go(func() { m.dialLoop(p) })
	}
}

// Close briefly tries to send the queued frames, frees the port and waits for
// the last Handler call to return.
func (m *Mesh) Close() error {
	m.mu.Lock()
	m.cancel(ErrClosed)
	m.mu.Unlock()
	var err error
	if m.listener != nil {
		err = m.listener.Close()
	}
	m.goroutines.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Addr returns the advertised address, which is empty if Config.DialOnly is set.
func (m *Mesh) Addr() string { return m.cfg.Advertise }

// handshakeTimeout bounds a dial and its handshake, which take five round trips.
// It can be long, since a stalled dial does not delay the next.
func (m *Mesh) handshakeTimeout() time.Duration { return max(10*m.cfg.Timeout, 5*time.Second) }

// notify wakes the goroutine that receives from wake, now or at its next receive.
func notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
