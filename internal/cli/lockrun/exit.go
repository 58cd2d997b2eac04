package lockrun

import (
	"errors"
	"io/fs"
	"os/exec"
)

// The exit codes that are not the command's. The last two follow the shells.
const (
	exitUsage     = 2
	exitBusy      = 75
	exitLost      = 76
	exitCannotRun = 126
	exitNotFound  = 127
)

// ExitError is an error with an exit code. Err is nil, and the message empty, if the
// code is the command's own.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return ""
	}
	return e.Err.Error()
}

// ExitCode returns e.Code.
func (e *ExitError) ExitCode() int { return e.Code }

func classifyStartError(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &ExitError{exitNotFound, err}
	}
	return &ExitError{exitCannotRun, err}
}
