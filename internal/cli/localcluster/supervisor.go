package localcluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/procgroup"
)

const (
	restartDelay = 3 * time.Second
	// stopTimeout is how long a node may take to leave. Only a frozen one needs it all.
	stopTimeout = 5 * time.Second
)

// supervisor runs one node.
type supervisor struct {
	id     int
	args   []string
	output io.Writer

	pid atomic.Int64
	// restartsOnExit is set once the group has been healthy. Until then an exit is an error.
	restartsOnExit atomic.Bool
}

// run returns once the node's process has exited and will not be restarted.
func (s *supervisor) run(ctx context.Context) error {
	for isRestart := false; ctx.Err() == nil; isRestart = true {
		cmd, err := s.startProcess(ctx)
		if err != nil {
			return err
		}
		if isRestart {
			fmt.Fprintf(s.output, "Node %d has restarted as process %d.\n", s.id, cmd.Process.Pid)
		}
		_ = cmd.Wait() // ProcessState has the result
		switch {
		case ctx.Err() != nil:
			return nil
		case !s.restartsOnExit.Load():
			return fmt.Errorf("node %d did not start: %v", s.id, cmd.ProcessState)
		case cmd.ProcessState.ExitCode() > 0: // it was removed, or has printed an error
			fmt.Fprintf(s.output, "Node %d has stopped, and is not restarted: %v.\n", s.id, cmd.ProcessState)
			return nil
		}
		fmt.Fprintf(s.output, "Node %d has stopped: %v.\n", s.id, cmd.ProcessState)
		select {
		case <-ctx.Done():
		case <-time.After(restartDelay):
		}
	}
	return nil
}

// startProcess holds the node's standard input open until ctx ends. The system
// closes it if this process is killed, so the node exits in either case.
func (s *supervisor) startProcess(ctx context.Context) (*exec.Cmd, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, executable, s.args...)
	// The settings of another group must not reach this one.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TOMCAST_") })
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	cmd.Cancel = stdin.Close
	cmd.WaitDelay = stopTimeout
	if err := procgroup.Start(cmd, procgroup.ResumeOnParentExit); err != nil {
		return nil, err
	}
	s.pid.Store(int64(cmd.Process.Pid))
	return cmd, nil
}
