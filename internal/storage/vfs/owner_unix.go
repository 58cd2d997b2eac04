//go:build unix

package vfs

import (
	"os"
	"syscall"
)

// inheritOwner gives a file that root created to the owner of the directory, so
// that an offline command run with sudo does not lock out the service user. It
// is best effort: some filesystems, and root without CAP_CHOWN, refuse it.
func inheritOwner(directory *os.Root, name string) {
	if os.Geteuid() != 0 {
		return
	}
	info, err := directory.Stat(".")
	if err != nil {
		return
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
		_ = directory.Lchown(name, int(stat.Uid), int(stat.Gid))
	}
}
