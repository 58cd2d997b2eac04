//go:build unix

package lockrun

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tomcast/tomcast/replica/lock"
)

func TestRun_PassesArgumentsAndExitCode(t *testing.T) {
	s := newTestServer(t)
	s.startLock("--", "sh", "-c", `printf '%s|' "$TOMCAST_LOCK" "$@"; exit 7`, "sh", "a,b", "--ttl", "", "--", "-x").assertExit(7, "x|a,b|--ttl||--|-x|")
	s.startLock("--", "sh", "-c", "kill -9 $$").assertExit(128+9, "")
	s.assertLockFree()
}

func TestRun_PassesFencingToken(t *testing.T) {
	s := newTestServer(t)
	p := s.startScript("1m", `echo started; echo "$TOMCAST_FENCING_TOKEN"; cat`)
	p.assertLine(fmt.Sprint(s.locks.Info(lockName).Token))
	s.RequireNoError(p.input.Close())
	p.assertExit(0, "")
}

func TestRun_PassesInheritedDescriptors(t *testing.T) {
	s := newTestServer(t)
	reader, writer, err := os.Pipe()
	s.RequireNoError(err)
	defer reader.Close()
	_, err = io.WriteString(writer, "from descriptor 3")
	s.RequireNoError(err)
	s.RequireNoError(writer.Close())
	cmd := s.newCommand("--", "sh", "-c", "cat <&3")
	cmd.ExtraFiles = []*os.File{reader}
	s.startCommand(cmd).assertExit(0, "from descriptor 3")
}

func TestRun_RejectsBadCommandOrFlags(t *testing.T) {
	s := newTestServer(t)
	notAProgram := filepath.Join(t.TempDir(), "data")
	s.RequireNoError(os.WriteFile(notAProgram, []byte{0, 1, 2}, 0o700))
	s.startLock("--", "no-such-command").assertExit(exitNotFound, "")
	s.startLock("--", notAProgram).assertExit(exitCannotRun, "")
	s.startLock("--ttl", "1h", "--", "echo", "ran").assertExit(exitUsage, "")
	s.startLock("--grace=-1s", "--", "echo", "ran").assertExit(exitUsage, "")
	s.assertLockFree()
}

func TestRun_RunsNothingWhileLockIsBusy(t *testing.T) {
	s := newTestServer(t)
	lease, err := s.locks.Acquire(t.Context(), lockName, lock.MaxTTL)
	s.RequireNoError(err)
	s.startLock("--wait", "0", "--", "echo", "ran").assertExit(exitBusy, "")
	s.startLock("--wait", "50ms", "--", "echo", "ran").assertExit(exitBusy, "")
	s.RequireNoError(lease.Release(t.Context()))
}

func TestRun_LeavesWaitQueueOnSignal(t *testing.T) {
	s := newTestServer(t)
	lease, err := s.locks.Acquire(t.Context(), lockName, lock.MaxTTL)
	s.RequireNoError(err)
	p := s.startLock("--ttl", "1m", "--", "echo", "ran")
	s.WaitUntil("the command is queued", func() bool { return s.locks.Info(lockName).Waiting == 1 })
	s.RequireNoError(p.cmd.Process.Signal(syscall.SIGTERM))
	p.assertExit(128+15, "")
	s.RequireNoError(lease.Release(t.Context()))
	s.assertLockFree()
}

func TestRun_ForwardsSignalsAndHoldsLock(t *testing.T) {
	s := newTestServer(t)
	p := s.startScript("1m", `trap 'echo caught' TERM; trap 'exit 9' USR1; steps=$(seq 1200); echo started; for i in $steps; do sleep 0.05; done`)
	s.RequireNoError(p.cmd.Process.Signal(syscall.SIGTERM))
	p.assertLine("caught")
	if s.locks.Info(lockName).Token == 0 {
		t.Fatal("the lock was released while the command ran")
	}
	s.RequireNoError(p.cmd.Process.Signal(syscall.SIGUSR1))
	p.assertExit(9, "")
	s.assertLockFree()
}

func TestRun_KillsProcessGroupOnLostLease(t *testing.T) {
	for name, script := range map[string]string{
		"command ignores SIGTERM": `trap '' TERM; sleep 60 & echo started; wait`,
		"child ignores SIGTERM":   `(trap '' TERM; echo started; sleep 60) & wait`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestServer(t)
			p := s.startScript("2s", script)
			s.RequireNoError(s.locks.Close())
			p.assertExit(exitLost, "")
		})
	}
}

// A stopped "tomcast lock" renews nothing, while its command keeps running.
func TestRun_KillsCommandWhenStoppedPastLease(t *testing.T) {
	s := newTestServer(t)
	p := s.startScript("2s", `echo started; echo $$; exec sleep 300`)
	var commandPID int
	_, err := fmt.Sscan(p.readLine(), &commandPID)
	s.RequireNoError(err)
	s.RequireNoError(p.cmd.Process.Signal(syscall.SIGSTOP))
	s.WaitUntil("the command is killed", func() bool { return syscall.Kill(commandPID, 0) != nil })
	s.RequireNoError(p.cmd.Process.Signal(syscall.SIGCONT))
	p.assertExit(exitLost, "")
}
