package lockrun

import (
	"fmt"
	"io"
	"syscall"
	"testing"
)

// workerLaunchers are the ways in which a script starts the shell program in $0.
var workerLaunchers = map[string]string{
	"same group":  `sh -c "$0" <&3 &`,
	"own session": `setsid sh -c "$0" <&3 &`,
	"daemon":      `(setsid sh -c "$0" <&3 &) ;`,
}

// forEachLauncher runs test once the worker has printed "started". The command runs
// commandSuffix after it has launched the worker.
func forEachLauncher(t *testing.T, ttl, worker, commandSuffix string, test func(testProcess)) {
	t.Parallel()
	for name, launcher := range workerLaunchers {
		t.Run(name, func(t *testing.T) {
			p := newTestServer(t).startLock("--ttl", ttl, "--", "sh", "-c", "exec 3<&0; "+launcher+commandSuffix, worker)
			p.assertLine("started")
			test(p)
		})
	}
}

// assertHeldUntilWorkerExits expects a worker that exits on a line of input. A second
// "tomcast lock" waits meanwhile, which gives a premature release the time to show.
func (p testProcess) assertHeldUntilWorkerExits(expectedCode int) {
	p.Helper()
	p.startLock("--wait", "300ms", "--", "echo", "second holder").assertExit(exitBusy, "")
	_, err := io.WriteString(p.input, "\n")
	p.RequireNoError(err)
	p.assertExit(expectedCode, "")
}

func TestRun_HoldsLockWhileWorkerOutlivesCommand(t *testing.T) {
	forEachLauncher(t, "1m", `echo started; read line`, `exit 7`, func(p testProcess) {
		p.assertHeldUntilWorkerExits(7)
	})
}

func TestRun_HoldsLockWhileWorkerHandlesSIGTERM(t *testing.T) {
	const worker = `trap 'echo stopping; read line; exit' TERM; steps=$(seq 1200); echo started; for i in $steps; do sleep 0.05; done`
	forEachLauncher(t, "1m", worker, `exec sleep 60`, func(p testProcess) {
		p.RequireNoError(p.cmd.Process.Signal(syscall.SIGTERM))
		p.assertLine("stopping")
		p.assertHeldUntilWorkerExits(128 + 15)
	})
}

func TestRun_KillsWorkerOnSIGKILL(t *testing.T) {
	forEachLauncher(t, "1m", `trap '' TERM HUP; echo started; exec sleep 60`, `exec sleep 60`, func(p testProcess) {
		p.RequireNoError(p.cmd.Process.Kill())
		p.assertExit(-1, "")
	})
}

func TestRun_KillsWorkerOnLostLease(t *testing.T) {
	forEachLauncher(t, "2s", `trap '' TERM; echo started; exec sleep 60`, `exec sleep 60`, func(p testProcess) {
		p.RequireNoError(p.locks.Close())
		p.assertExit(exitLost, "")
	})
}

// The supervisor may die before or after it has reported the command's start.
func TestRun_ReportsSupervisorDeathAtStart(t *testing.T) {
	s := newTestServer(t)
	for range 5 {
		s.startLock("--ttl", "1m", "--", "sh", "-c", `kill -9 $PPID; exec sleep 60`).assertExit(1, "")
	}
}

func TestRun_KillsWorkerWhenSupervisorDies(t *testing.T) {
	s := newTestServer(t)
	p := s.startScript("1m", `setsid sh -c 'echo started; echo $0; exec sleep 60' $PPID & wait`)
	var supervisorPID int
	_, err := fmt.Sscan(p.readLine(), &supervisorPID)
	s.RequireNoError(err)
	s.RequireNoError(syscall.Kill(supervisorPID, syscall.SIGKILL))
	p.assertExit(1, "")
	s.assertLockFree()
}
