//go:build unix

package procgroup

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// treeControl is the parent's end of a supervisor. Each of the two kills the tree
// if the other dies.
type treeControl struct {
	supervisor *exec.Cmd
	socket     *os.File
	requests   *gob.Encoder
	reports    *gob.Decoder
	// unrelated is the children that this process had before the tree.
	unrelated processSet
	groupID   int
}

// ForwardedSignals returns the signals that the parent of a [Tree] should catch. It
// omits those that were ignored at startup, as under nohup, so that the command
// inherits that disposition.
func ForwardedSignals() []os.Signal {
	return slices.DeleteFunc([]os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGWINCH, syscall.SIGCONT, syscall.SIGTSTP,
	}, signal.Ignored)
}

// IsJobControl reports whether signal concerns the terminal and ends no process.
func IsJobControl(signal os.Signal) bool {
	return signal == syscall.SIGWINCH || signal == syscall.SIGCONT || signal == syscall.SIGTSTP
}

func (t *Tree) start(command Command) error {
	err := t.startSupervisor(command.Env)
	if err != nil {
		// Only the text, so that it is not mistaken for an error about command.Path.
		return errors.New("start the supervisor process: " + err.Error())
	}
	var started startReport
	err = t.requests.Encode(startRequest{Path: command.Path, Args: command.Args, KillTimeout: command.KillTimeout, ParentGroupID: syscall.Getpgrp()})
	if err == nil {
		err = t.reports.Decode(&started)
	}
	if err != nil {
		// The command may have run, so this is its result and not a failure to start.
		close(t.commandExited)
		t.done <- Result{Err: t.recoverFromSupervisorExit()}
		return nil
	}
	if started.Errno != 0 {
		_ = t.waitForSupervisor()
		return &fs.PathError{Op: "exec", Path: command.Path, Err: started.Errno}
	}
	t.groupID = started.PID
	go func() { t.done <- t.waitForResult() }()
	return nil
}

func (t *Tree) startSupervisor(env []string) error {
	executable, err := getExecutablePath()
	if err != nil {
		return err
	}
	err = becomeSubreaper()
	if err != nil {
		return err
	}
	t.unrelated = listChildren()
	sockets, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	// The supervisor inherits its end under the same number. ExtraFiles would replace
	// descriptor 3, which the user may have opened for the command.
	defer syscall.Close(sockets[1])
	syscall.CloseOnExec(sockets[0])
	t.socket = os.NewFile(uintptr(sockets[0]), "supervisor socket")
	t.requests = gob.NewEncoder(t.socket)
	t.reports = gob.NewDecoder(t.socket)
	t.supervisor = &exec.Cmd{
		Path: executable, Args: []string{supervisorName, strconv.Itoa(sockets[1])}, Env: env,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	err = Start(t.supervisor, ResumeOnParentExit)
	if err != nil {
		return errors.Join(err, t.socket.Close())
	}
	return nil
}

func (t *Tree) waitForResult() Result {
	var result Result
	err := t.reports.Decode(&result.ExitCode)
	close(t.commandExited)
	if err == nil {
		err = t.reports.Decode(&result.TimedOut)
	}
	if err != nil {
		result.Err = t.recoverFromSupervisorExit()
		return result
	}
	_ = t.waitForSupervisor() // its report is complete
	return result
}

func (t *Tree) waitForSupervisor() error {
	_ = t.socket.Close()
	return t.supervisor.Wait()
}

// recoverFromSupervisorExit kills the processes that the supervisor left, and returns
// the error to report.
func (t *Tree) recoverFromSupervisorExit() error {
	_ = t.waitForSupervisor() // ProcessState has the cause
	for interval := minKillInterval; killOrphans(t.groupID, t.unrelated); interval = min(2*interval, maxKillInterval) {
		time.Sleep(interval)
	}
	transferTerminal(t.groupID, syscall.Getpgrp())
	return fmt.Errorf("the supervisor process ended (%v), so the command was killed", t.supervisor.ProcessState)
}

// Signal sends signal to every process of the tree. It drops SIGTSTP, since nothing
// would resume them.
func (t *Tree) Signal(signal os.Signal) {
	if signal != syscall.SIGTSTP {
		t.sendRequest(controlRequest{Signal: signal.(syscall.Signal)})
	}
}

// SetKillTimeout kills the tree after timeout, unless it is called again before then.
// The timer runs in the supervisor, so it fires even if this process is stopped.
func (t *Tree) SetKillTimeout(timeout time.Duration) {
	t.sendRequest(controlRequest{KillTimeout: timeout})
}

// sendRequest ignores errors, since waitForResult handles the supervisor's exit.
func (t *Tree) sendRequest(request controlRequest) {
	_ = t.supervisor.Process.Signal(syscall.SIGCONT) // a stopped supervisor would not read
	_ = t.requests.Encode(request)
}
