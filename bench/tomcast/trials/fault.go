//go:build linux

package main

import (
	"context"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
)

// fault is a condition of some nodes that lasts until it is removed.
type fault struct {
	useProxy, hookSync bool
	inject             func(c *cluster, faulty []*process) (remove func())
}

var (
	periodicPause = newDutyCycleFault(200*time.Millisecond, 800*time.Millisecond)
	// cpuThrottle has the period of a Linux cgroup quota.
	cpuThrottle     = newDutyCycleFault(90*time.Millisecond, 10*time.Millisecond)
	slowSync        = newDelayFault(50*time.Millisecond, 0)
	slowApply       = newDelayFault(0, 2*time.Millisecond)
	slowLinks       = newLinkFault(linkShape{bytesPerSecond: 1_000_000 / 8})
	silentPartition = newLinkFault(linkShape{blocked: true})
	freeze          = fault{inject: func(_ *cluster, faulty []*process) func() {
		signalAll(faulty, syscall.SIGSTOP)
		return func() { signalAll(faulty, syscall.SIGCONT) }
	}}
)

func newDutyCycleFault(stoppedTime, runningTime time.Duration) fault {
	return fault{inject: func(c *cluster, faulty []*process) func() {
		ctx, cancel := context.WithCancel(c.ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			for ctx.Err() == nil {
				signalAll(faulty, syscall.SIGSTOP)
				_ = sleep(ctx, stoppedTime)
				signalAll(faulty, syscall.SIGCONT)
				_ = sleep(ctx, runningTime)
			}
		}()
		return func() {
			cancel()
			<-done
		}
	}}
}

func newDelayFault(syncDelay, applyDelay time.Duration) fault {
	return fault{hookSync: syncDelay > 0, inject: func(c *cluster, faulty []*process) func() {
		c.send(faulty, nodeproc.Request{Command: nodeproc.SetDelays, SyncDelay: syncDelay, ApplyDelay: applyDelay})
		return func() { c.send(faulty, nodeproc.Request{Command: nodeproc.SetDelays}) }
	}}
}

func newLinkFault(shape linkShape) fault {
	return fault{useProxy: true, inject: func(c *cluster, faulty []*process) func() {
		setShape := func(shape linkShape) {
			for _, p := range faulty {
				c.proxy.shapeNode(p.node, shape)
			}
		}
		setShape(shape)
		return func() { setShape(linkShape{}) }
	}}
}
