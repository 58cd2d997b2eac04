package procgroup

import (
	"errors"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func startGroup(cmd *exec.Cmd, action ParentExitAction) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if action == ResumeOnParentExit {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGCONT
	}
	started := make(chan error)
	go func() {
		// Linux sends Pdeathsig when the thread that forked exits, so that thread is
		// reserved for the lifetime of the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if err != nil {
			started <- err
			return
		}
		pid := cmd.Process.Pid
		started <- nil
		waitWithoutReaping(pid)
	}()
	return <-started
}

func waitWithoutReaping(pid int) {
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
