//go:build unix && !linux

package procgroup

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// Without a subreaper, a tree is the command's process group.

const groupPollInterval = 20 * time.Millisecond

type processSet struct{}

func getExecutablePath() (string, error) { return os.Executable() }
func becomeSubreaper() error             { return nil }
func listChildren() processSet           { return processSet{} }

// waitForUnadopted polls, since the group's remaining members are children of init.
func waitForUnadopted(groupID int) {
	for !errors.Is(signalGroup(groupID, 0), os.ErrProcessDone) {
		time.Sleep(groupPollInterval)
	}
}

func signalTree(groupID int, _ bool, signal syscall.Signal) {
	_ = signalGroup(groupID, signal) // its last member may have exited
}

func killOrphans(groupID int, _ processSet) (found bool) {
	return groupID != 0 && signalGroup(groupID, syscall.SIGKILL) == nil
}
