//go:build unix

package procgroup

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// supervisorName is the supervisor's argv[0]. Its arguments contain neither this
// program's name nor the command, so that killing those by name leaves it running.
const supervisorName = "process-supervisor"

// SIGKILL is repeated at a growing interval until no process is left, since a
// process can fork between being listed and being killed.
const (
	minKillInterval = time.Millisecond
	maxKillInterval = 250 * time.Millisecond
)

// The parent sends one startRequest and then any number of controlRequests. The
// supervisor sends a startReport, then the exit code when the command exits, and
// then [Result.TimedOut] when the last process does.
type (
	startRequest struct {
		Path          string
		Args          []string
		KillTimeout   time.Duration
		ParentGroupID int
	}
	startReport struct {
		PID   int
		Errno syscall.Errno
	}
	// controlRequest sets the kill timeout if Signal is 0.
	controlRequest struct {
		Signal      syscall.Signal
		KillTimeout time.Duration
	}
)

// init turns the process into a supervisor if [StartTree] started it as one.
func init() {
	if len(os.Args) != 2 || os.Args[0] != supervisorName {
		return
	}
	err := runSupervisor(os.Args[1])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", supervisorName, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// supervisor is the parent of a tree's command. On Linux it adopts every orphaned
// descendant, so the tree is empty exactly when it has no child.
type supervisor struct {
	reports       *gob.Encoder
	parentGroupID int
	// commandPID is also the ID of the command's process group.
	commandPID    int
	commandReaped bool
}

// childEvent is a child's exit or stop.
type childEvent struct {
	pid    int
	status syscall.WaitStatus
}

func runSupervisor(socketArgument string) error {
	descriptor, err := strconv.Atoi(socketArgument)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(descriptor)
	socket := os.NewFile(uintptr(descriptor), "parent socket")
	// Catch and discard: the command would inherit signal.Ignore.
	signal.Notify(make(chan os.Signal, 1), ForwardedSignals()...)
	err = becomeSubreaper()
	if err != nil {
		return err
	}
	requests := gob.NewDecoder(socket)
	var request startRequest
	err = requests.Decode(&request)
	if err != nil {
		return fmt.Errorf("read the command: %w", err)
	}

	s := &supervisor{reports: gob.NewEncoder(socket), parentGroupID: request.ParentGroupID}
	cmd := &exec.Cmd{Path: request.Path, Args: request.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	err = Start(cmd, KillOnParentExit)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return s.reports.Encode(startReport{Errno: errno})
	}
	if err != nil {
		return err
	}
	s.commandPID = cmd.Process.Pid
	// A report fails only if the parent has exited, which superviseTree detects.
	_ = s.reports.Encode(startReport{PID: s.commandPID})
	timedOut := s.superviseTree(requests, request.KillTimeout)
	transferTerminal(s.commandPID, s.parentGroupID)
	_ = s.reports.Encode(timedOut)
	return nil
}

// superviseTree returns when no process of the tree is left.
func (s *supervisor) superviseTree(decoder *gob.Decoder, killTimeout time.Duration) (timedOut bool) {
	requests := make(chan controlRequest)
	go readRequests(decoder, requests)
	events := make(chan childEvent)
	go reapChildren(s.commandPID, events)

	killTimer := time.NewTimer(killTimeout)
	killInterval := minKillInterval
	for {
		select {
		case event, ok := <-events:
			if !ok {
				return timedOut
			}
			s.handleChildEvent(event)
		case request, ok := <-requests:
			switch {
			case !ok: // the parent has exited
				requests = nil
				killTimer.Reset(0)
			case request.Signal != 0:
				signalTree(s.commandPID, s.commandReaped, request.Signal)
			case !timedOut:
				killTimer.Reset(request.KillTimeout)
			}
		case <-killTimer.C:
			timedOut = true
			signalTree(s.commandPID, s.commandReaped, syscall.SIGKILL)
			killTimer.Reset(killInterval)
			killInterval = min(2*killInterval, maxKillInterval)
		}
	}
}

func readRequests(decoder *gob.Decoder, requests chan<- controlRequest) {
	defer close(requests)
	for {
		var request controlRequest
		err := decoder.Decode(&request)
		if err != nil {
			return
		}
		requests <- request
	}
}

// reapChildren closes events when the tree is empty.
func reapChildren(groupID int, events chan<- childEvent) {
	defer close(events)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil {
			waitForUnadopted(groupID)
			return
		}
		events <- childEvent{pid, status}
	}
}

func (s *supervisor) handleChildEvent(event childEvent) {
	if event.status.Stopped() {
		s.handleStop(event)
		return
	}
	if event.pid != s.commandPID || s.commandReaped {
		return
	}
	s.commandReaped = true
	// Ctrl-C now has to reach the parent, which forwards it to the remaining processes.
	transferTerminal(s.commandPID, s.parentGroupID)
	exitCode := event.status.ExitStatus()
	if event.status.Signaled() {
		exitCode = SignalExitBase + int(event.status.Signal())
	}
	_ = s.reports.Encode(exitCode)
}

// handleStop undoes job-control stops. The command starts in a background group, so
// the system stops it when it first uses the terminal, and it gets the terminal then.
func (s *supervisor) handleStop(event childEvent) {
	switch event.status.StopSignal() {
	case syscall.SIGTSTP:
		_ = signalGroup(s.commandPID, syscall.SIGCONT)
	case syscall.SIGTTIN, syscall.SIGTTOU:
		if transferTerminal(s.parentGroupID, s.commandPID) {
			_ = signalGroup(s.commandPID, syscall.SIGCONT)
		}
	}
}
