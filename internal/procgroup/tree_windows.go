package procgroup

import (
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

type treeControl struct {
	killTimer *time.Timer
	timedOut  atomic.Bool
}

// ForwardedSignals returns the signals that the parent of a [Tree] should catch.
func ForwardedSignals() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }

// IsJobControl reports whether signal concerns the terminal and ends no process.
func IsJobControl(os.Signal) bool { return false }

// start leaves the command in this process's group, so that Ctrl-C reaches it.
func (t *Tree) start(command Command) error {
	cmd := &exec.Cmd{Path: command.Path, Args: command.Args, Env: command.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	err := cmd.Start()
	if err != nil {
		return err
	}
	t.killTimer = time.AfterFunc(command.KillTimeout, func() {
		t.timedOut.Store(true)
		_ = killGroup(cmd.Process) // it may have exited
	})
	go func() {
		_ = cmd.Wait() // ProcessState has the exit code
		t.killTimer.Stop()
		close(t.commandExited)
		t.done <- Result{ExitCode: cmd.ProcessState.ExitCode(), TimedOut: t.timedOut.Load()}
	}()
	return nil
}

// Signal does nothing: the console delivers its events to the command directly.
func (t *Tree) Signal(os.Signal) {}

// SetKillTimeout kills the tree after timeout, unless it is called again before then.
func (t *Tree) SetKillTimeout(timeout time.Duration) { t.killTimer.Reset(timeout) }
