package main

import (
	"context"
	"io"
	"os"

	"github.com/tomcast/tomcast/internal/cli/localcluster"
)

type clusterCommand struct {
	localcluster.Cluster `embed:""`
}

func (c *clusterCommand) Run(ctx context.Context) error {
	return c.Cluster.Run(ctx, "cluster-node", os.Stdout)
}

// clusterNodeCommand is a node that also stops at the end of its standard input.
type clusterNodeCommand nodeCommand

func (c *clusterNodeCommand) Run() error {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return (*nodeCommand)(c).runUntil(ctx)
}
