// Package procgroup starts, signals, freezes and kills child processes together
// with the processes that they start.
//
// [Start] gives a child a process group of its own, which [Kill], [Freeze] and
// [Resume] then address. A descendant can leave that group. [StartTree] also tracks
// such descendants, at the cost of one supervisor process.
package procgroup

import (
	"os"
	"os/exec"
)

// ParentExitAction is what Linux does to a child when this process exits. Other
// Unix systems only resume a frozen child, and Windows does nothing.
type ParentExitAction int

const (
	// KillOnParentExit sends the child SIGKILL.
	KillOnParentExit ParentExitAction = iota
	// ResumeOnParentExit sends the child SIGCONT, so that a frozen child can detect
	// the exit and clean up.
	ResumeOnParentExit
)

// Start starts cmd as the leader of a new process group, which terminal signals
// such as Ctrl-C do not reach. It replaces cmd.SysProcAttr. The caller must wait
// for cmd.
func Start(cmd *exec.Cmd, action ParentExitAction) error { return startGroup(cmd, action) }

// Kill kills every process in leader's group, and does not wait for them. It returns
// [os.ErrProcessDone] if the group is empty. The system may reuse the ID of an empty
// group, so call it no later than directly after waiting for leader.
func Kill(leader *os.Process) error { return killGroup(leader) }

// Freeze stops every process in leader's group until [Resume]. On Windows both
// return [errors.ErrUnsupported].
func Freeze(leader *os.Process) error { return freezeGroup(leader) }

// Resume continues the processes that [Freeze] stopped.
func Resume(leader *os.Process) error { return resumeGroup(leader) }
