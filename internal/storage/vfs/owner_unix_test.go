//go:build unix

package vfs_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestDir_FilesCreatedByRootBelongToDirectoryOwner(t *testing.T) {
	const serviceUser = 1234
	path := t.TempDir()
	if err := os.Chown(path, serviceUser, serviceUser); err != nil {
		t.Skipf("needs root: %v", err)
	}
	dir, err := vfs.OpenDir(path)
	testutil.RequireNoError(t, errors.Join(err, vfs.WriteFile(dir, "a", nil), dir.Close()))
	for _, name := range []string{"a", "LOCK"} {
		info, err := os.Stat(filepath.Join(path, name))
		testutil.RequireNoError(t, err)
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner != serviceUser {
			t.Errorf("%s belongs to user %d, expected %d", name, owner, serviceUser)
		}
	}
}
