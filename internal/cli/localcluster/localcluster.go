// Package localcluster runs a group on this machine, as child processes that exit with their parent.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi/adminclient"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/tomcast"
)

// startTimeout allows for a long log to be verified.
const startTimeout = 10 * time.Minute

// Cluster holds the flags of `tomcast cluster`.
type Cluster struct {
	Nodes       int      `default:"3" help:"The number of voters."`
	Dir         string   `placeholder:"DIR" help:"Keep each node's data in a subdirectory of this. Default: in memory."`
	HTTPPort    int      `name:"http-port" default:"8001" help:"The first node's HTTP port. The others follow it."`
	PeerPort    int      `default:"7001" help:"The first node's peer port. The others follow it."`
	AllowOrigin []string `placeholder:"ORIGIN" help:"An origin whose web pages may read."`
}

// Run serves until ctx ends or a node cannot run, and returns once every node has
// exited. nodeCommand is the subcommand that runs a node until its standard input ends.
func (c *Cluster) Run(ctx context.Context, nodeCommand string, output io.Writer) error {
	if err := errors.Join(c.validatePorts(), c.validateDirectory()); err != nil {
		return flags.UsageError{Err: err}
	}
	if err := c.checkPortsFree(); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	var nodes []*supervisor
	for id := 1; id <= c.Nodes; id++ {
		node := &supervisor{id: id, args: append([]string{nodeCommand}, c.getNodeFlags(id)...), output: output}
		nodes = append(nodes, node)
		group.Go(func() error { return node.run(groupCtx) })
	}
	group.Go(func() error {
		err := c.waitUntilHealthy(groupCtx)
		if err == nil {
			c.printInstructions(output, nodes)
		}
		return err
	})
	err := group.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func formatAddress(firstPort, id int) string { return fmt.Sprint("127.0.0.1:", firstPort+id-1) }

func (c *Cluster) listAddresses(firstPort int) (addresses []string) {
	for id := 1; id <= c.Nodes; id++ {
		addresses = append(addresses, formatAddress(firstPort, id))
	}
	return addresses
}

func (c *Cluster) formatPeers() string {
	peers := c.listAddresses(c.PeerPort)
	for i, address := range peers {
		peers[i] = fmt.Sprintf("%d=%s", i+1, address)
	}
	return strings.Join(peers, ",")
}

func (c *Cluster) getNodeDirectory(id int) string { return filepath.Join(c.Dir, fmt.Sprint(id)) }

func (c *Cluster) getNodeFlags(id int) []string {
	args := []string{fmt.Sprint("--id=", id), "--peers=" + c.formatPeers(), "--http=" + formatAddress(c.HTTPPort, id), "--log-level=error"}
	for _, origin := range c.AllowOrigin {
		args = append(args, "--allow-origin="+origin)
	}
	if c.Dir == "" {
		return append(args, "--in-memory")
	}
	return append(args, "--dir="+c.getNodeDirectory(id))
}

func (c *Cluster) validatePorts() error {
	switch lastFirstPort := math.MaxUint16 - c.Nodes + 1; {
	case c.Nodes < 1 || c.Nodes > tomcast.MaxVoters:
		return fmt.Errorf("--nodes is %d: expected 1 to %d", c.Nodes, tomcast.MaxVoters)
	case min(c.HTTPPort, c.PeerPort) < 1 || max(c.HTTPPort, c.PeerPort) > lastFirstPort:
		return fmt.Errorf("--http-port is %d and --peer-port is %d: expected each from 1 to %d", c.HTTPPort, c.PeerPort, lastFirstPort)
	case max(c.HTTPPort, c.PeerPort)-min(c.HTTPPort, c.PeerPort) < c.Nodes:
		return fmt.Errorf("--http-port is %d and --peer-port is %d: expected them at least %d apart", c.HTTPPort, c.PeerPort, c.Nodes)
	}
	return nil
}

// validateDirectory refuses to start part of an earlier cluster, which would never become healthy.
func (c *Cluster) validateDirectory() error {
	for id := tomcast.MaxVoters; c.Dir != "" && id > c.Nodes; id-- {
		if _, err := os.Stat(c.getNodeDirectory(id)); err == nil {
			return fmt.Errorf("%s holds a cluster of %d nodes: give --nodes %[2]d, or another --dir", c.Dir, id)
		}
	}
	return nil
}

// checkPortsFree runs before any node starts. Otherwise those whose ports are free could join another group on this machine.
func (c *Cluster) checkPortsFree() error {
	for _, address := range append(c.listAddresses(c.HTTPPort), c.listAddresses(c.PeerPort)...) {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("%w: stop the process that has the port, or give --http-port and --peer-port", err)
		}
		_ = listener.Close()
	}
	return nil
}

func (c *Cluster) waitUntilHealthy(ctx context.Context) error {
	for _, address := range c.listAddresses(c.HTTPPort) {
		node, err := client.New(client.Config{Servers: []string{address}, Timeout: startTimeout})
		if err != nil {
			return err
		}
		_, err = adminclient.WaitHealthy(ctx, node)
		node.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) printInstructions(output io.Writer, nodes []*supervisor) {
	storage := "in memory, so its messages end with it"
	if c.Dir != "" {
		storage = "with its data in " + console.Escape(c.Dir)
	}
	text := fmt.Sprintf("A group of %s is ready, %s.\n\n", console.FormatCount(int64(c.Nodes), "node"), storage)
	for _, node := range nodes {
		node.restartsOnExit.Store(true)
		text += fmt.Sprintf("  node %d: http://%s, process %d\n", node.id, formatAddress(c.HTTPPort, node.id), node.pid.Load())
	}
	fmt.Fprintf(output, `%s
In another terminal:

  export TOMCAST_SERVER=%s
  tomcast send hello
  tomcast tail --follow
  tomcast status --watch
  curl --data-binary hello http://%s/v1/messages

Kill a process to see a failover: its node restarts after %v. Press Ctrl-C to stop the group.
`, text, strings.Join(c.listAddresses(c.HTTPPort), ","), formatAddress(c.HTTPPort, 1), restartDelay)
}
