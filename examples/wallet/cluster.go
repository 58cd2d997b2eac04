//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
)

const nodeCount = 3

type nodeSettings struct {
	ID                     clock.ProcessID
	Peers                  map[clock.ProcessID]string
	Directory, HTTPAddress string
}

// runNode serves locks until the parent's pipe closes, and reports when it is ready.
func runNode(parent jsonPipe) error {
	var settings nodeSettings
	err := parent.Decode(&settings)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", settings.HTTPAddress)
	if err != nil {
		return err
	}
	locks, err := lock.Open(tomcast.Config{ID: settings.ID, Peers: settings.Peers, Dir: settings.Directory})
	if err != nil {
		return err
	}
	defer locks.Close()
	go func() { _ = http.Serve(listener, remote.Handler(locks.Node(), locks.Service, admin.Options{})) }()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err = locks.Node().WaitReady(ctx)
	if err != nil {
		return err
	}
	err = parent.Encode("ready")
	if err != nil {
		return err
	}
	return parent.Decode(new(string))
}

// lockCluster is a group of lock nodes, each a process.
type lockCluster struct {
	directory string
	servers   []string
	settings  [nodeCount]nodeSettings
	nodes     [nodeCount]*childProcess
}

func startCluster(directory string) (*lockCluster, error) {
	addresses, err := findFreeAddresses(2 * nodeCount)
	if err != nil {
		return nil, err
	}
	c := &lockCluster{directory: directory, servers: addresses[nodeCount:]}
	peers := map[clock.ProcessID]string{}
	for i := range nodeCount {
		id := clock.ProcessID(i + 1)
		peers[id] = addresses[i]
		c.settings[i] = nodeSettings{ID: id, Peers: peers, Directory: filepath.Join(directory, fmt.Sprint("node", id)), HTTPAddress: c.servers[i]}
	}
	for _, step := range []func(index int) error{c.startNode, c.waitUntilReady} {
		for i := range nodeCount {
			err := step(i)
			if err != nil {
				c.killNodes()
				return nil, err
			}
		}
	}
	return c, nil
}

func (c *lockCluster) startNode(index int) (err error) {
	c.nodes[index], err = startChild(roleNode, c.settings[index])
	return err
}

func (c *lockCluster) waitUntilReady(index int) error {
	err := c.nodes[index].Decode(new(string))
	if err != nil {
		return fmt.Errorf("node %d did not start: %w", index+1, err)
	}
	return nil
}

// wipeNode kills a node, deletes its data, and waits until it is a voter again.
func (c *lockCluster) wipeNode(index int) error {
	c.nodes[index].kill()
	err := os.RemoveAll(c.settings[index].Directory)
	if err != nil {
		return err
	}
	err = c.startNode(index)
	if err != nil {
		return err
	}
	return c.waitUntilReady(index)
}

func (c *lockCluster) killNodes() {
	for _, node := range c.nodes {
		node.kill()
	}
}

// findFreeAddresses stays below the ephemeral ports, since an outgoing connection could
// take such a port while its node is down.
func findFreeAddresses(count int) (addresses []string, err error) {
	for range 100 {
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10000+rand.IntN(10000)))
		if err != nil {
			continue
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
		if len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, fmt.Errorf("found %d free ports, expected %d: last error: %w", len(addresses), count, err)
}
