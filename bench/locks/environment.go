package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/internal/procgroup"
)

const nodeCount = 3

// environment owns the benchmark's processes and clients.
type environment struct {
	directory string
	cleanups  []func()
}

func (e *environment) addCleanup(cleanup func()) { e.cleanups = append(e.cleanups, cleanup) }

func (e *environment) close() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
}

func (e *environment) startProcess(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	err := procgroup.Start(cmd, procgroup.KillOnParentExit)
	if err != nil {
		return err
	}
	e.addCleanup(func() {
		_ = procgroup.Kill(cmd.Process)
		_ = cmd.Wait()
	})
	return nil
}

// clusterAddresses has one peer address and one client address for each node.
type clusterAddresses struct{ peers, clients []string }

// findFreeAddresses returns loopback addresses, each prefixed with scheme.
func findFreeAddresses(scheme string) (clusterAddresses, error) {
	var addresses []string
	for range 2 * nodeCount {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return clusterAddresses{}, err
		}
		defer listener.Close()
		addresses = append(addresses, scheme+listener.Addr().String())
	}
	return clusterAddresses{peers: addresses[:nodeCount], clients: addresses[nodeCount:]}, nil
}

// formatPeerList returns a list of the form 1=ADDR,2=ADDR.
func (a clusterAddresses) formatPeerList() string {
	var entries []string
	for i, address := range a.peers {
		entries = append(entries, fmt.Sprintf("%d=%s", i+1, address))
	}
	return strings.Join(entries, ",")
}
