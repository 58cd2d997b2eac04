package main

import (
	"context"

	"github.com/tomcast/tomcast/bench/workload"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

type command struct{ Payload []byte }

// machine is plain state, so the replica takes its snapshots.
type machine struct {
	Checksum workload.Checksum
	Finish   func(workload.Checksum) `replica:"-"`
}

func (m *machine) Apply(c command) uint64 {
	m.Checksum.Add(c.Payload)
	if workload.IsLast(c.Payload) {
		m.Finish(m.Checksum)
	}
	return m.Checksum.Count
}

type pendingCount = replica.Pending[uint64]

type replicaNode struct {
	replica *replica.Replica[machine, command, uint64]
}

func openReplica(_ *workload.Group, config tomcast.Config, state *workload.State) (workload.Node[pendingCount], *tomcast.Node, error) {
	r, err := replica.Open(config, &machine{Finish: state.Finish})
	if err != nil {
		return nil, nil, err
	}
	return replicaNode{r}, r.Node(), nil
}

func (n replicaNode) Send(payload []byte) (pendingCount, error) {
	return n.replica.Send(context.Background(), command{payload})
}

func (replicaNode) Wait(p pendingCount) error {
	_, err := p.Wait(context.Background())
	return err
}

func (n replicaNode) Call(payload []byte) error {
	_, err := n.replica.Submit(context.Background(), command{payload})
	return err
}
