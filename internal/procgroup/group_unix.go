//go:build unix

package procgroup

import (
	"errors"
	"os"
	"syscall"
)

func killGroup(leader *os.Process) error   { return signalGroup(leader.Pid, syscall.SIGKILL) }
func freezeGroup(leader *os.Process) error { return signalGroup(leader.Pid, syscall.SIGSTOP) }
func resumeGroup(leader *os.Process) error { return signalGroup(leader.Pid, syscall.SIGCONT) }

func signalGroup(groupID int, signal syscall.Signal) error {
	err := syscall.Kill(-groupID, signal)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}
