// Command tomcast runs a benchmark job on tomcast, through its public API and
// with its defaults.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tomcast/tomcast/bench/tomcast/driver"
	"github.com/tomcast/tomcast/bench/workload"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

func main() {
	workload.Main(func(job workload.Job) (workload.Result, error) {
		if job.System == "replica" {
			return measure(job, openReplica)
		}
		return measure(job, openNode)
	})
}

type openFunc[T any] func(*workload.Group, tomcast.Config, *workload.State) (workload.Node[T], *tomcast.Node, error)

func measure[T any](job workload.Job, open openFunc[T]) (workload.Result, error) {
	nodes := make([]*tomcast.Node, job.Nodes)
	var epoch uint64
	result, err := workload.Run(job, workload.Bounded, func(g *workload.Group) (clients []workload.Node[T], err error) {
		clients = make([]workload.Node[T], g.Nodes)
		secret := transport.NewSecret()
		for i := range nodes {
			clients[i], nodes[i], err = open(g, newConfig(g, i, secret), g.States[i])
			if err != nil {
				return nil, err
			}
		}
		epoch, err = waitForFullView(nodes)
		return clients, err
	})
	// A group that excluded a member was not doing the work of all its nodes.
	if err == nil && job.Mode != workload.Failover {
		if view := nodes[job.Sender].Status().View; view.Epoch != epoch {
			err = fmt.Errorf("%w: the view changed from epoch %d to %d", workload.ErrDisturbed, epoch, view.Epoch)
		}
	}
	return result, err
}

// waitForFullView returns the epoch of the view that contains every node.
func waitForFullView(nodes []*tomcast.Node) (uint64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for _, node := range nodes {
		if err := node.WaitReady(ctx); err != nil {
			return 0, err
		}
	}
	if err := nodes[0].Barrier(ctx); err != nil {
		return 0, err
	}
	return nodes[0].Status().View.Epoch, nil
}

func newConfig(g *workload.Group, node int, secret string) tomcast.Config {
	dir := g.NodeDirectory(node)
	if g.Storage == workload.Memory {
		dir = ""
	}
	config := driver.Config(node, g.Network.Addresses, dir)
	if g.TLS {
		config.Secret = []byte(secret)
	}
	if g.Delay > 0 || g.Mode == workload.Failover {
		config.Network = driver.Network{Shared: g.Network, Node: node}
	}
	return config
}

func openNode(g *workload.Group, config tomcast.Config, state *workload.State) (workload.Node[tomcast.Pending], *tomcast.Node, error) {
	config.Deliver = func(m tomcast.Message) { state.Apply(m.Payload) }
	if g.Storage != workload.KeepAll {
		config.Restore = state.Restore
		config.Snapshot = func() (tomcast.Snapshot, error) {
			checksum := state.Checksum
			return tomcast.Snapshot{Write: checksum.Write, Digest: func() uint64 { return checksum.Hash }}, nil
		}
	}
	node, err := tomcast.Open(config)
	return driver.Node{Node: node}, node, err
}
