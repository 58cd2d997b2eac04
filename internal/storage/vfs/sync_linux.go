package vfs

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Sync uses fdatasync, because fsync also writes the modification time, which
// costs a journal commit on every call.
func (f diskFile) Sync() error {
	defer runtime.KeepAlive(f.File)
	for {
		err := syscall.Fdatasync(int(f.Fd()))
		if !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("sync "+f.Name(), err)
		}
	}
}
