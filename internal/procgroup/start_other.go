//go:build unix && !linux

package procgroup

import (
	"os/exec"
	"syscall"
)

// startGroup cannot request a signal on parent exit. The group is orphaned then,
// and the system sends SIGHUP and SIGCONT to an orphaned group that is stopped.
func startGroup(cmd *exec.Cmd, _ ParentExitAction) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}
