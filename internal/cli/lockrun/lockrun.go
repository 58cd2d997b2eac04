// Package lockrun runs a command while it holds a lock.
package lockrun

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/internal/procgroup"
	"github.com/tomcast/tomcast/replica/lock"
)

// Job is a command and the lock that it needs.
type Job struct {
	Name    string         `arg:"" help:"The lock's name."`
	Command []string       `arg:"" help:"The command and its arguments, after --. It finds its token in TOMCAST_FENCING_TOKEN."`
	TTL     time.Duration  `name:"ttl" default:"10s" help:"How long others wait if this process dies. The lease is renewed until the command and every process that it started have exited."`
	Wait    *time.Duration `placeholder:"DURATION" help:"Give up after waiting this long for the lock; 0 tries once. Default: no limit."`
	Grace   time.Duration  `placeholder:"DURATION" help:"The time from SIGTERM to SIGKILL when the lease is lost. Above the default, TTL/25, the next holder may start first."`
}

// Run acquires the lock, runs the command with this process's standard files, and
// releases the lock when the command and its descendants have exited. An error that
// has a documented exit code is an [*ExitError].
func (j *Job) Run(locks *lock.Client) error {
	if j.Grace < 0 {
		return &ExitError{exitUsage, fmt.Errorf("--grace is %v: expected 0 or more", j.Grace)}
	}
	if j.Wait != nil && *j.Wait < 0 {
		return &ExitError{exitUsage, fmt.Errorf("--wait is %v: expected 0 or more", *j.Wait)}
	}
	path, err := exec.LookPath(j.Command[0]) // first, so that a typo delays no other holder
	if err != nil {
		return classifyStartError(err)
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, procgroup.ForwardedSignals()...)
	defer signal.Stop(signals)

	lease, err := j.acquireUntilSignal(locks, signals)
	if err != nil {
		return err
	}
	runErr := j.runCommand(path, lease, signals)
	leaseErr := lease.Release(context.Background())
	if leaseErr != nil {
		return &ExitError{exitLost, fmt.Errorf("%w; the command was stopped, or had outlasted the lease", leaseErr)}
	}
	return runErr
}

// acquireUntilSignal leaves the wait queue if a terminating signal arrives.
func (j *Job) acquireUntilSignal(locks *lock.Client, signals <-chan os.Signal) (lease *lock.Lease, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		lease, err = j.acquireLease(ctx, locks)
	}()
	for {
		select {
		case <-done:
			return lease, err
		case received := <-signals:
			if procgroup.IsJobControl(received) {
				continue
			}
			cancel()
			<-done
			if lease != nil {
				_ = lease.Release(ctx) // nothing ran under it
			}
			return nil, &ExitError{Code: procgroup.SignalExitBase + int(received.(syscall.Signal))}
		}
	}
}

func (j *Job) acquireLease(ctx context.Context, locks *lock.Client) (*lock.Lease, error) {
	acquire := locks.Acquire
	if j.Wait != nil && *j.Wait == 0 {
		acquire = locks.TryAcquire
	} else if j.Wait != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *j.Wait)
		defer cancel()
	}
	lease, err := acquire(ctx, j.Name, j.TTL)
	switch {
	case errors.Is(err, lock.ErrInvalid):
		err = &ExitError{exitUsage, err}
	case errors.Is(err, lock.ErrBusy), errors.Is(err, lock.ErrLost):
		err = &ExitError{exitBusy, err}
	case errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, lock.ErrUnavailable):
		err = &ExitError{exitBusy, fmt.Errorf("lock %q: not granted within %v", j.Name, *j.Wait)}
	}
	return lease, err
}
