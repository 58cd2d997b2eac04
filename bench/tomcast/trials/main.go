//go:build linux

// Command trials measures tomcast under faults and long load, with its default
// settings and each node in a process of its own. The slow-nodes trial runs the
// Raft libraries beside it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
)

type options struct {
	directory    string
	inMemory     bool
	roundCount   int
	stateMiB     int
	duration     time.Duration
	interval     time.Duration
	payloadBytes int
	inFlight     int
	verbose      bool
	slow         slowOptions
}

var trials = map[string]func(context.Context, options) error{
	"kill":       func(ctx context.Context, o options) error { return runSignalTrial(ctx, o, "kill -9", syscall.SIGKILL) },
	"freeze":     func(ctx context.Context, o options) error { return runSignalTrial(ctx, o, "SIGSTOP", syscall.SIGSTOP) },
	"slow-link":  runSlowLinkTrial,
	"join":       runJoinTrial,
	"steady":     runSteadyTrial,
	"slow-nodes": runSlowNodesTrial,
}

const trialNames = "kill|freeze|slow-link|join|steady|slow-nodes"

func main() {
	nodeproc.ServeIfRequested(openNode)
	runBusyLoopIfRequested()

	var o options
	flag.StringVar(&o.directory, "dir", ".", "directory for the logs, on the disk that is to be measured")
	flag.BoolVar(&o.inMemory, "memory", false, "store nothing on disk")
	flag.BoolVar(&o.verbose, "v", false, "show the logs of tomcast's nodes")
	flag.IntVar(&o.roundCount, "rounds", 9, "kill, freeze: rounds, with the fault at each node in turn")
	flag.IntVar(&o.stateMiB, "state", 1024, "join: MiB of application state")
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "steady, and the busy-loops row of slow-nodes: length of the run")
	flag.DurationVar(&o.interval, "interval", time.Minute, "steady: time between lines of the report")
	flag.IntVar(&o.payloadBytes, "size", 128, "bytes in a message of the load, at least 16")
	flag.IntVar(&o.inFlight, "in-flight", 0, "messages in flight at each node (default 1 for kill and freeze, 32 for join, otherwise 4096)")
	o.slow.registerFlags()
	flag.Parse()
	if flag.NArg() == 0 || o.payloadBytes < 16 || o.roundCount < 1 || o.stateMiB < 1 || o.inFlight < 0 || o.duration <= 0 || o.interval <= 0 {
		fmt.Fprintln(os.Stderr, "usage: trials [flags] "+trialNames+" ...")
		flag.PrintDefaults()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	exitCode := 0
	for _, name := range flag.Args() {
		if err := o.runTrial(ctx, name); err != nil {
			fmt.Fprintf(os.Stderr, "%s FAILED: %v\n", name, err)
			exitCode = 1
		}
	}
	os.Exit(exitCode)
}

func (o options) runTrial(ctx context.Context, name string) error {
	trial, ok := trials[name]
	if !ok {
		return errors.New("unknown trial: expected " + trialNames)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return trial(ctx, o)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
