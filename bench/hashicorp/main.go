// Command hashicorp runs a benchmark job on hashicorp/raft, with raft-wal as its log.
package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/workload"
)

// cachedEntries covers all that is in flight, so the leader reads no entry from disk.
const cachedEntries = 16 << 10

func main() {
	nodeproc.ServeIfRequested(func(g *workload.Group, setup nodeproc.Setup) (nodeproc.Node[raft.Future], error) {
		return openNode(g, setup.Node)
	})
	workload.Main(func(job workload.Job) (workload.Result, error) {
		if job.TLS {
			return workload.Result{}, errors.New("the hashicorp driver has no TLS")
		}
		return workload.Run(job, workload.Growing, start)
	})
}

type node struct {
	self      int
	id        raft.ServerID
	network   *workload.Network
	raft      *raft.Raft
	transport *raft.NetworkTransport
	arena     workload.Arena

	mu        sync.Mutex
	forwarder *forwarder // nil until a message is forwarded to the current leader
}

func start(g *workload.Group) ([]workload.Node[raft.Future], error) {
	var nodes []*node
	var clients []workload.Node[raft.Future]
	for i := range g.Nodes {
		n, err := openNode(g, i)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
		clients = append(clients, n)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for _, n := range nodes {
		if err := n.WaitReady(ctx); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

func openNode(g *workload.Group, self int) (*node, error) {
	var voters raft.Configuration
	for _, address := range g.Network.Addresses {
		voters.Servers = append(voters.Servers, raft.Server{ID: raft.ServerID(address), Address: raft.ServerAddress(address)})
	}
	n := &node{self: self, id: voters.Servers[self].ID, network: g.Network}
	if err := n.open(g, voters); err != nil {
		return nil, err
	}
	listener, err := g.Network.Listen(self, g.Network.ForwardAddresses[self])
	if err != nil {
		return nil, err
	}
	go serveForwarded(listener, n.raft)
	leaderChanges := make(chan raft.Observation, 16)
	n.raft.RegisterObserver(raft.NewObserver(leaderChanges, false, func(o *raft.Observation) bool {
		_, isLeaderChange := o.Data.(raft.LeaderObservation)
		return isLeaderChange
	}))
	go func() {
		for range leaderChanges {
			n.closeStaleForwarder()
		}
	}()
	return n, nil
}

// WaitReady waits until node 0 is the leader. Every node must be open, and node 0
// must be the first to be waited for.
func (n *node) WaitReady(ctx context.Context) error {
	firstLeader := raft.ServerID(n.network.Addresses[0])
	if n.self == 0 {
		// A leadership transfer starts an election without waiting for a timeout.
		request := raft.TimeoutNowRequest{ProtocolVersion: raft.ProtocolVersionMax}
		if err := n.transport.TimeoutNow(n.id, n.transport.LocalAddr(), &request, new(raft.TimeoutNowResponse)); err != nil {
			return err
		}
	}
	for n.leaderID() != firstLeader {
		if ctx.Err() != nil {
			return errors.New("node 0 lost the first election")
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (n *node) open(g *workload.Group, voters raft.Configuration) error {
	config := raft.DefaultConfig()
	config.LocalID = n.id
	config.Logger = hclog.NewNullLogger()
	config.BatchApplyCh = true
	config.MaxAppendEntries = 1024
	config.SnapshotInterval = 24 * time.Hour

	listener, err := g.Network.Listen(n.self, g.Network.Addresses[n.self])
	if err != nil {
		return err
	}
	n.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streamLayer{listener, n}, Logger: config.Logger, MaxPool: 3, MaxRPCsInFlight: 1, Timeout: 10 * time.Second,
	})
	store, err := openStore(g, n.self)
	if err != nil {
		return err
	}
	cache, err := raft.NewLogCache(cachedEntries, hookedLogStore{store, g.States[n.self].Faults})
	if err != nil {
		return err
	}
	snapshots := raft.NewDiscardSnapshotStore()
	if err := raft.BootstrapCluster(config, cache, store, snapshots, n.transport, voters); err != nil {
		return err
	}
	n.raft, err = raft.NewRaft(config, machine{g.States[n.self]}, cache, store, snapshots, n.transport)
	return err
}

type store interface {
	raft.LogStore
	raft.StableStore
}

// hookedLogStore injects the sync delay. Each StoreLogs is one sync.
type hookedLogStore struct {
	raft.LogStore
	faults *workload.Faults
}

func (s hookedLogStore) StoreLogs(entries []*raft.Log) error {
	s.faults.BeforeSync()
	return s.LogStore.StoreLogs(entries)
}

func openStore(g *workload.Group, node int) (store, error) {
	if g.Storage == workload.Memory {
		return raft.NewInmemStore(), nil
	}
	if err := os.Mkdir(g.NodeDirectory(node), 0o700); err != nil {
		return nil, err
	}
	return wal.Open(g.NodeDirectory(node), wal.WithLogger(hclog.NewNullLogger()))
}

// leaderID returns "" if this node knows no leader.
func (n *node) leaderID() raft.ServerID {
	_, id := n.raft.LeaderWithID()
	return id
}

// Read does not wait for this node to apply the leader's commit index.
func (n *node) Read() error { return n.Call(nil) }

func (n *node) Send(payload []byte) (raft.Future, error) { return n.submit(n.arena.Copy(payload)) }

func (n *node) Wait(f raft.Future) error { return f.Error() }

func (n *node) Call(payload []byte) error {
	f, err := n.submit(bytes.Clone(payload))
	if err != nil {
		return err
	}
	return f.Error()
}

// submit waits until a leader is known. Empty data is a read.
func (n *node) submit(data []byte) (raft.Future, error) {
	for n.raft.State() != raft.Leader {
		f, err := n.connectToLeader()
		if err != nil {
			return nil, err
		}
		if f != nil {
			return f.send(data), nil
		}
		time.Sleep(time.Millisecond)
	}
	return submitAtLeader(n.raft, data), nil
}

func submitAtLeader(r *raft.Raft, data []byte) raft.Future {
	if len(data) == 0 {
		return r.VerifyLeader()
	}
	return r.Apply(data, 0)
}

// connectToLeader returns nil if this node knows no leader.
func (n *node) connectToLeader() (*forwarder, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	leader := n.leaderID()
	if n.forwarder != nil || leader == "" {
		return n.forwarder, nil
	}
	address := n.network.ForwardAddresses[slices.Index(n.network.Addresses, string(leader))]
	conn, err := n.network.Dial(context.Background(), n.self, address)
	if err != nil {
		return nil, err
	}
	n.forwarder = newForwarder(leader, conn)
	return n.forwarder, nil
}

// closeStaleForwarder fails the messages that were forwarded to a previous leader.
func (n *node) closeStaleForwarder() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.forwarder != nil && n.forwarder.to != n.leaderID() {
		n.forwarder.conn.Close()
		n.forwarder = nil
	}
}

type streamLayer struct {
	net.Listener
	node *node
}

func (s streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.node.network.Dial(ctx, s.node.self, string(address))
}

// machine is a [raft.BatchingFSM].
type machine struct{ state *workload.State }

var errNoSnapshots = errors.New("snapshots are turned off")

func (m machine) Apply(entry *raft.Log) any {
	if entry.Type == raft.LogCommand {
		m.state.Apply(entry.Data)
	}
	return nil
}

func (m machine) ApplyBatch(entries []*raft.Log) []any {
	for _, entry := range entries {
		m.Apply(entry)
	}
	return make([]any, len(entries))
}

func (machine) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }

func (machine) Restore(io.ReadCloser) error { return errNoSnapshots }
