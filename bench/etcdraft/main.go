// Command etcdraft runs a benchmark job on the etcd raft core, with a minimal
// driver: it cannot restart, redial or send a snapshot.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/workload"
)

func main() {
	nodeproc.ServeIfRequested(func(g *workload.Group, _ nodeproc.Setup) (nodeproc.Node[workload.ID], error) {
		nodes, err := startLocalNodes(g)
		if err != nil {
			return nil, err
		}
		return processNode{nodes[0].client, &nodes[0].reader}, nil
	})
	workload.Main(func(job workload.Job) (workload.Result, error) {
		if job.Mode == workload.Callers || job.TLS {
			return workload.Result{}, errors.New("the etcd driver has one caller for each node, and no TLS")
		}
		return workload.Run(job, workload.Bounded, start)
	})
}

// processNode is a node that has a process of its own.
type processNode struct {
	*client
	reader *reader
}

func (n processNode) Read() error { return n.reader.read(n.wake) }

func (n processNode) WaitReady(ctx context.Context) error {
	for n.Read() != nil && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

func start(g *workload.Group) ([]workload.Node[workload.ID], error) {
	nodes, err := startLocalNodes(g)
	var clients []workload.Node[workload.ID]
	for _, n := range nodes {
		clients = append(clients, n.client)
	}
	return clients, err
}

func startLocalNodes(g *workload.Group) ([]*node, error) {
	var voters raftpb.ConfState
	for i := range g.Nodes {
		voters.Voters = append(voters.Voters, toRaftID(i))
	}
	var nodes []*node
	for _, i := range g.LocalNodes() {
		n, err := newNode(g, i, voters)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	hasRemotePeers := len(nodes) < g.Nodes
	connected := make(chan error, len(nodes))
	for _, n := range nodes {
		go func() { connected <- n.connect(g.Network, hasRemotePeers) }()
	}
	for range nodes {
		if err := <-connected; err != nil {
			return nil, err
		}
	}
	for _, n := range nodes {
		if n.self == 0 {
			if err := n.raft.Campaign(); err != nil {
				return nil, err
			}
		}
		go func() { log.Fatal(n.run()) }()
	}
	return nodes, nil
}

func selectSegmentPolicy(job workload.Job) segmentPolicy {
	switch {
	case job.Storage == workload.KeepAll:
		return keepSegments
	case job.System == "etcd-recycled":
		return recycleSegments
	}
	return deleteSegments
}

func toRaftID(node int) uint64 { return uint64(node) + 1 }

func newNode(g *workload.Group, i int, voters raftpb.ConfState) (n *node, err error) {
	n = &node{
		self:    i,
		state:   g.States[i],
		storage: &storage{voters, make([]raftpb.Entry, 1)},
		client:  newClient(),
		reader:  reader{requests: make(chan chan error, 1)},
		inbox:   make(chan raftpb.Message, 4096),
		links:   map[uint64]*link{},
	}
	if g.Storage != workload.Memory {
		n.wal, err = openWAL(g.NodeDirectory(i), selectSegmentPolicy(g.Job))
		if err != nil {
			return nil, err
		}
	}
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                       toRaftID(i),
		Storage:                  n.storage,
		HeartbeatTick:            1,
		ElectionTick:             10,
		PreVote:                  true,
		CheckQuorum:              true,
		MaxSizePerMsg:            1 << 20,
		MaxInflightMsgs:          512,
		MaxCommittedSizePerReady: 64 << 20,
		Logger:                   &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	return n, err
}
