package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

type (
	acquireFunc func(context.Context) (releaseFunc, error)
	releaseFunc func(context.Context) error
)

// system is one lock service and API.
type system struct {
	name string
	// newClient runs outside the measurement.
	newClient func(lockName string) (acquireFunc, error)
}

type workload struct {
	name                   string
	clientCount, lockCount int
}

type result struct {
	rate        float64 // cycles of acquire and release a second
	median, p99 time.Duration
}

func compareRates(a, b result) int { return cmp.Compare(a.rate, b.rate) }

// measureWorkload returns each system's median run. It interleaves the systems, so that
// background load affects them equally.
func measureWorkload(ctx context.Context, systems []system, w workload) ([]result, error) {
	clients := make([][]acquireFunc, len(systems))
	for i, s := range systems {
		for clientIndex := range w.clientCount {
			client, err := s.newClient(fmt.Sprintf("%s/%s/%d", s.name, w.name, clientIndex%w.lockCount))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			clients[i] = append(clients[i], client)
		}
	}
	runs := make([][]result, len(systems))
	for round := range 1 + *repeatCount {
		duration := *runDuration
		if round == 0 {
			duration /= 4 // the warm-up round
		}
		for i, s := range systems {
			r, err := runClients(ctx, clients[i], w.lockCount, duration)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", s.name, w.name, err)
			}
			runs[i] = append(runs[i], r)
		}
	}
	medians := make([]result, len(systems))
	for i, results := range runs {
		medians[i] = slices.SortedFunc(slices.Values(results[1:]), compareRates)[*repeatCount/2]
	}
	return medians, nil
}

// runClients runs at least one cycle on each client.
func runClients(ctx context.Context, clients []acquireFunc, lockCount int, duration time.Duration) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, duration+30*time.Second)
	defer cancel()
	held := make([]atomic.Bool, lockCount)
	latencies := make([][]time.Duration, len(clients))
	errs := make([]error, len(clients))
	var running sync.WaitGroup
	start := time.Now()
	for i, acquire := range clients {
		running.Go(func() {
			for errs[i] == nil && (len(latencies[i]) == 0 || time.Since(start) < duration) {
				cycleStart := time.Now()
				errs[i] = runCycle(ctx, acquire, &held[i%lockCount])
				latencies[i] = append(latencies[i], time.Since(cycleStart))
			}
		})
	}
	running.Wait()
	elapsed := time.Since(start)
	sorted := slices.Concat(latencies...)
	slices.Sort(sorted)
	return result{rate: float64(len(sorted)) / elapsed.Seconds(), median: sorted[len(sorted)/2], p99: sorted[len(sorted)*99/100]}, cmp.Or(errs...)
}

// runCycle also checks mutual exclusion.
func runCycle(ctx context.Context, acquire acquireFunc, held *atomic.Bool) error {
	release, err := acquire(ctx)
	if err != nil {
		return err
	}
	alreadyHeld := held.Swap(true)
	if alreadyHeld {
		return errors.New("two clients held one lock")
	}
	held.Store(false)
	return release(ctx)
}
