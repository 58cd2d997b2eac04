package procgroup

import (
	"os"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// processID identifies a process even if its PID is reused.
type processID struct {
	pid       int
	startTime uint64
}

type processSet map[processID]bool

func getProcessID(stat procfs.ProcStat) processID { return processID{stat.PID, stat.Starttime} }

// getExecutablePath names the running binary even if an upgrade has replaced its file.
func getExecutablePath() (string, error) { return "/proc/self/exe", nil }

// becomeSubreaper makes this process the parent of its orphaned descendants.
func becomeSubreaper() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// waitForUnadopted returns at once, since a subreaper adopts every descendant.
func waitForUnadopted(int) {}

// listDescendants omits the subtrees rooted in excluded. It reports false if /proc is
// unreadable or belongs to another PID namespace, whose numbers must not be signalled.
func listDescendants(excluded processSet) (descendants []procfs.ProcStat, ok bool) {
	self, err := procfs.Self()
	if err != nil || self.PID != os.Getpid() {
		return nil, false
	}
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil, false
	}
	childrenByParent := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		stat, err := process.Stat()
		if err == nil && !excluded[getProcessID(stat)] {
			childrenByParent[stat.PPID] = append(childrenByParent[stat.PPID], stat)
		}
	}
	descendants = childrenByParent[self.PID]
	delete(childrenByParent, self.PID)
	for i := 0; i < len(descendants); i++ {
		pid := descendants[i].PID
		descendants = append(descendants, childrenByParent[pid]...)
		delete(childrenByParent, pid) // the scan is not atomic, so it could contain a cycle
	}
	return descendants, true
}

// listChildren returns this process's current children and their descendants.
func listChildren() processSet {
	children := processSet{}
	descendants, _ := listDescendants(nil)
	for _, stat := range descendants {
		children[getProcessID(stat)] = true
	}
	return children
}

// signalTree sends signal once to every descendant. The command's group is signalled
// as a whole, which also reaches a process that is forking, but only while it is known
// to have a member: the ID of an empty group can be reused.
func signalTree(groupID int, leaderReaped bool, signal syscall.Signal) {
	if signal == syscall.SIGKILL && !leaderReaped {
		_ = signalGroup(groupID, signal) // without waiting for the scan, since a repeat is harmless
	}
	descendants, ok := listDescendants(nil)
	groupExists := !leaderReaped || !ok
	for _, stat := range descendants {
		if stat.PGRP == groupID {
			groupExists = true
		} else {
			signalProcess(getProcessID(stat), signal)
		}
	}
	if groupExists {
		_ = signalGroup(groupID, signal) // its last member may have exited
	}
}

// signalProcess opens a pidfd before it compares start times, so that it cannot signal
// a later process with the same PID.
func signalProcess(id processID, signal syscall.Signal) {
	handle, err := os.FindProcess(id.pid)
	if err != nil {
		return
	}
	defer func() { _ = handle.Release() }()
	process, err := procfs.NewProc(id.pid)
	if err != nil {
		return
	}
	stat, err := process.Stat()
	if err == nil && getProcessID(stat) == id {
		_ = handle.Signal(signal) // it may have exited
	}
}

// killOrphans kills and reaps the processes that this process adopted from a dead
// supervisor, and reports whether it found any.
func killOrphans(groupID int, unrelated processSet) (found bool) {
	orphans, ok := listDescendants(unrelated)
	if !ok && groupID != 0 {
		_ = signalGroup(groupID, syscall.SIGKILL)
	}
	for _, stat := range orphans {
		signalProcess(getProcessID(stat), syscall.SIGKILL)
		_, _ = syscall.Wait4(stat.PID, nil, syscall.WNOHANG, nil) // fails until its parent has exited
	}
	return len(orphans) > 0
}
