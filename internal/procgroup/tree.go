package procgroup

import "time"

// SignalExitBase plus a signal's number is the exit code of a process that the
// signal ended, as in the shells.
const SignalExitBase = 128

// Command is the root of a [Tree]. It inherits this process's standard files.
type Command struct {
	// Path is the executable, and Args includes the program's name.
	Path string
	Args []string
	Env  []string
	// KillTimeout is the initial value for [Tree.SetKillTimeout].
	KillTimeout time.Duration
}

// Result is how a [Tree] ended.
type Result struct {
	// ExitCode is the command's, whatever its descendants exited with.
	ExitCode int
	// TimedOut reports that the kill timeout elapsed.
	TimedOut bool
	// Err is set if the supervisor process died. The tree has been killed.
	Err error
}

// Tree is a command and its descendants. Only one goroutine may call Signal and
// SetKillTimeout.
//
// On Linux it holds every descendant, including those in another process group or
// session. On other Unix systems it holds the command's process group. On both, the
// tree is killed if this process exits. On Windows it ends when the command does,
// and outlives this process.
type Tree struct {
	treeControl
	commandExited chan struct{}
	done          chan Result
}

// StartTree starts a command. On Linux this process becomes a subreaper, and must
// start no other child until the tree has ended.
func StartTree(command Command) (*Tree, error) {
	tree := &Tree{commandExited: make(chan struct{}), done: make(chan Result, 1)}
	err := tree.start(command)
	if err != nil {
		return nil, err
	}
	return tree, nil
}

// CommandExited is closed when the command itself has exited.
func (t *Tree) CommandExited() <-chan struct{} { return t.commandExited }

// Done receives one result, when no process of the tree is left.
func (t *Tree) Done() <-chan Result { return t.done }
