package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/tomcast/tomcast/replica/lock/remote"
)

const leaseTTL = 10 * time.Second

// startTomcast uses the default settings. Each acquire creates its own lease.
func (e *environment) startTomcast() (system, error) {
	addresses, err := findFreeAddresses("")
	if err != nil {
		return system{}, err
	}
	for i, server := range addresses.clients {
		id := fmt.Sprint(i + 1)
		err := e.startProcess(*tomcastProgram, "node", "--id", id, "--peers", addresses.formatPeerList(), "--http", server,
			"--dir", filepath.Join(e.directory, "tomcast"+id), "--log-level", "error")
		if err != nil {
			return system{}, err
		}
	}
	locks, err := remote.Dial(remote.Config{Servers: addresses.clients})
	if err != nil {
		return system{}, err
	}
	e.addCleanup(locks.Close)
	return system{"tomcast, HTTP", func(lockName string) (acquireFunc, error) {
		return func(ctx context.Context) (releaseFunc, error) {
			lease, err := locks.Acquire(ctx, lockName, leaseTTL)
			if err != nil {
				return nil, err
			}
			return lease.Release, nil
		}, nil
	}}, nil
}
