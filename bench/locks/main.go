// Command locks measures how fast a lock is acquired and released, in tomcast over
// HTTP and in etcd over HTTP and gRPC. Each runs as three processes on loopback, and
// syncs to the same disk.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

var (
	tomcastProgram  = flag.String("tomcast", "tomcast", "the tomcast program")
	parentDirectory = flag.String("dir", ".", "where the nodes keep their data, which should be a real disk")
	runDuration     = flag.Duration("duration", 1200*time.Millisecond, "the duration of each run")
	repeatCount     = flag.Int("repeats", 3, "runs of each row, of which the median is shown")
)

var workloads = []workload{
	{name: "1 client", clientCount: 1, lockCount: 1},
	{name: "64 clients, one lock", clientCount: 64, lockCount: 1},
	{name: "64 clients, a lock each", clientCount: 64, lockCount: 64},
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := compareSystems(ctx)
	if err != nil {
		log.Fatal("locks: ", err)
	}
}

func compareSystems(ctx context.Context) error {
	if *repeatCount < 1 {
		return fmt.Errorf("-repeats is %d: expected at least 1", *repeatCount)
	}
	directory, err := os.MkdirTemp(*parentDirectory, "locks")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	env := &environment{directory: directory}
	defer env.close()
	etcdSystems, err := env.startEtcd(ctx)
	if err != nil {
		return err
	}
	tomcastSystem, err := env.startTomcast()
	if err != nil {
		return err
	}
	systems := append([]system{tomcastSystem}, etcdSystems...)

	fmt.Println("| Workload | System | Acquire and release, per second | Median, ms | 99th percentile, ms | Against etcd's best |")
	fmt.Println("|---|---|--:|--:|--:|--:|")
	for _, w := range workloads {
		results, err := measureWorkload(ctx, systems, w)
		if err != nil {
			return err
		}
		bestEtcd := slices.MaxFunc(results[1:], compareRates)
		for i, r := range results {
			fmt.Printf("| %s | %s | %.0f | %.2f | %.2f | %.1f× |\n", w.name, systems[i].name, r.rate, r.median.Seconds()*1000, r.p99.Seconds()*1000, r.rate/bestEtcd.rate)
		}
	}
	return nil
}
