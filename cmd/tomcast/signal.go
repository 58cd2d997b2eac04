package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// newSignalContext returns the context of a command whose Run takes one. It ends
// at SIGINT, SIGTERM or SIGHUP. A SIGINT or SIGTERM after that kills the process.
func newSignalContext() (context.Context, error) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Under nohup, SIGHUP stays ignored. Otherwise it stays caught until the process
	// exits, because a closing terminal and its shell each send one.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
		signals = append(signals, syscall.SIGHUP)
	}
	return withSignals(context.Background(), signals...), nil
}

// withSignals returns a context that also ends at the first of signals.
func withSignals(parent context.Context, signals ...os.Signal) context.Context {
	ctx, stop := signal.NotifyContext(parent, signals...)
	context.AfterFunc(ctx, stop)
	return ctx
}
