//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/tomcast/driver"
	"github.com/tomcast/tomcast/bench/workload"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// runSlowLinkTrial sends the largest message over links on which it takes far longer
// than the timeout. Its nodes share a process, as the shaped network is in memory.
func runSlowLinkTrial(ctx context.Context, o options) error {
	ctx, cancel := context.WithTimeout(ctx, nodeproc.RequestTimeout)
	defer cancel()
	root, err := os.MkdirTemp(o.directory, "logs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)

	network := transport.NewMemory()
	addresses := []string{"a", "b", "c"}
	apps := make([]*app, len(addresses))
	nodes := make([]*tomcast.Node, len(addresses))
	for i, address := range addresses {
		apps[i], err = newApp(workload.NewState(nil), 0)
		if err != nil {
			return err
		}
		dir := filepath.Join(root, address)
		if o.inMemory {
			dir = ""
		}
		config := apps[i].attach(driver.Config(i, addresses, dir))
		config.Network = network
		nodes[i], err = tomcast.Open(config)
		if err != nil {
			return err
		}
		defer nodes[i].Close()
	}
	waitApplied := func() error {
		for _, node := range nodes {
			if err := cmp.Or(node.WaitReady(ctx), node.Barrier(ctx)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := waitApplied(); err != nil {
		return err
	}
	viewCount := apps[0].viewCount.Load()
	for _, from := range addresses {
		for _, to := range addresses {
			network.Shape(from, to, transport.Link{Jitter: 200 * time.Millisecond, BytesPerSecond: 10e6 / 8})
		}
	}

	start := time.Now()
	if _, err := nodes[0].Multicast(ctx, make([]byte, tomcast.MaxPayload)); err != nil {
		return err
	}
	elapsed := time.Since(start)
	if err := waitApplied(); err != nil {
		return err
	}
	if err := workload.VerifyAgreement([]workload.Checksum{apps[0].state.Checksum, apps[1].state.Checksum, apps[2].state.Checksum}, 1, 1); err != nil {
		return err
	}
	fmt.Printf("- A 16 MiB message over 10 Mbit/s links with 200 ms of jitter took %.1f s, with %d view change(s).\n",
		elapsed.Seconds(), apps[0].viewCount.Load()-viewCount)
	return nil
}
