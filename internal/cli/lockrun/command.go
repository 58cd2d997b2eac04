package lockrun

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/internal/procgroup"
	"github.com/tomcast/tomcast/replica/lock"
)

// descendantNoticeDelay is how long descendants may outlive the command before the
// user is notified why the lock is still held.
const descendantNoticeDelay = time.Second

// runCommand returns when the command and its descendants have exited.
//
// The tree's kill timeout is kept at the lease's remaining time plus the grace period,
// so the tree is killed in time even if this process is stopped. A holder's lease ends
// TTL/10 before the group expires it, and the default grace period fits within that.
func (j *Job) runCommand(path string, lease *lock.Lease, signals <-chan os.Signal) error {
	grace := cmp.Or(j.Grace, j.TTL/25)
	remaining := lease.Remaining()
	if remaining == 0 {
		return lease.Err()
	}
	tree, err := procgroup.StartTree(procgroup.Command{
		Path: path, Args: j.Command, KillTimeout: remaining + grace,
		Env: append(os.Environ(), fmt.Sprint("TOMCAST_FENCING_TOKEN=", lease.Token()), "TOMCAST_LOCK="+j.Name),
	})
	if err != nil {
		return classifyStartError(err)
	}
	refreshTimer := time.NewTimer(0)
	defer refreshTimer.Stop()
	leaseEnded := lease.Context().Done()
	commandExited := tree.CommandExited()
	for {
		select {
		case received := <-signals:
			tree.Signal(received)
		case <-refreshTimer.C:
			if remaining := lease.Remaining(); remaining > 0 {
				tree.SetKillTimeout(remaining + grace)
				refreshTimer.Reset(max(remaining/2, time.Millisecond))
			}
		case <-leaseEnded:
			leaseEnded = nil
			tree.Signal(syscall.SIGTERM)
			tree.SetKillTimeout(grace)
		case <-commandExited:
			commandExited = nil
			// On a timer's goroutine, since a write to standard error can block.
			noticeTimer := time.AfterFunc(descendantNoticeDelay, j.printDescendantNotice)
			defer noticeTimer.Stop()
		case result := <-tree.Done():
			return j.convertResult(result)
		}
	}
}

func (j *Job) printDescendantNotice() {
	fmt.Fprintf(os.Stderr, "tomcast: the command has exited; holding lock %q until the processes that it started exit\n", j.Name)
}

func (j *Job) convertResult(result procgroup.Result) error {
	switch {
	case result.Err != nil:
		return result.Err
	case result.TimedOut:
		return &ExitError{exitLost, fmt.Errorf("lock %q: the command was killed, because no renewal was confirmed in time", j.Name)}
	case result.ExitCode != 0:
		return &ExitError{Code: result.ExitCode}
	}
	return nil
}
