//go:build unix

package procgroup

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// transferTerminal makes toGroupID the foreground process group of the controlling
// terminal if fromGroupID is that now, and reports whether it did.
func transferTerminal(fromGroupID, toGroupID int) bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	descriptor := int(terminal.Fd())
	foregroundID, err := unix.IoctlGetInt(descriptor, unix.TIOCGPGRP)
	if err != nil || foregroundID != fromGroupID {
		return false
	}
	signal.Ignore(syscall.SIGTTOU) // otherwise the call stops a background process
	return unix.IoctlSetPointerInt(descriptor, unix.TIOCSPGRP, toGroupID) == nil
}
