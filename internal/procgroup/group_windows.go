package procgroup

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func startGroup(cmd *exec.Cmd, _ ParentExitAction) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return cmd.Start()
}

func killGroup(leader *os.Process) error {
	// WithHandle fails once leader has been waited for, when its ID may have been reused.
	err := leader.WithHandle(func(uintptr) {
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(leader.Pid)).Run()
		_ = leader.Kill() // in case taskkill is missing
	})
	if err != nil {
		return os.ErrProcessDone
	}
	return nil
}

func freezeGroup(*os.Process) error { return errors.ErrUnsupported }
func resumeGroup(*os.Process) error { return errors.ErrUnsupported }
