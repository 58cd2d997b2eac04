package vfs_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestMem_FailedWritebackIsLostUnlessRewritten(t *testing.T) {
	for _, rewrite := range []bool{false, true} {
		fs := vfs.NewMem()
		testutil.RequireNoError(t, vfs.WriteFile(fs, "a", []byte("old old")))
		file, err := fs.Open("a")
		testutil.RequireNoError(t, err)
		_, err = file.WriteAt([]byte("new"), 4)
		testutil.RequireNoError(t, err)
		fs.SetFault(func(vfs.Op, string) error { return vfs.ErrWriteback })
		testutil.RequireErrorIs(t, file.Sync(), vfs.ErrWriteback)
		fs.SetFault(nil)
		expected := "old old"
		if rewrite {
			expected = "old new"
			_, err = file.WriteAt([]byte("new"), 4)
		}
		testutil.RequireNoError(t, errors.Join(err, file.Sync()))
		cached, onDisk := storagetest.ReadFile(t, fs, "a"), storagetest.ReadFile(t, fs.PowerCut(nil), "a")
		if string(cached) != "old new" || string(onDisk) != expected {
			t.Errorf("rewrite=%t: the cache has %q and the disk %q, expected %q on disk", rewrite, cached, onDisk, expected)
		}
	}
}

func TestMem_CapacityGivesPartialWrite(t *testing.T) {
	fs := vfs.NewMem()
	fs.SetCapacity(6)
	testutil.RequireNoError(t, vfs.WriteFile(fs, "a", []byte("1234")))
	testutil.RequireErrorIs(t, vfs.WriteFile(fs, "b", []byte("5678")), vfs.ErrNoSpace)
	if data := storagetest.ReadFile(t, fs, "b"); string(data) != "56" {
		t.Errorf("the file has %q, expected the two bytes that fit", data)
	}
	testutil.RequireNoError(t, errors.Join(fs.Remove("a"), vfs.WriteFile(fs, "b", []byte("5678"))))
}

func TestMem_CloneIsIndependentOfBitRot(t *testing.T) {
	fs := vfs.NewMem()
	testutil.RequireNoError(t, vfs.WriteFile(fs, "a", []byte("aa")))
	clone := fs.Clone()
	fs.FlipBit("a", 9)
	if corrupted, copied := storagetest.ReadFile(t, fs.PowerCut(nil), "a"), storagetest.ReadFile(t, clone.PowerCut(nil), "a"); string(corrupted) != "ac" || string(copied) != "aa" {
		t.Errorf("the original has %q and the clone %q", corrupted, copied)
	}
}

func TestDir_ReadOnlyRefusesChangesAndRespectsLock(t *testing.T) {
	path := t.TempDir()
	writable, err := vfs.OpenDir(path)
	testutil.RequireNoError(t, errors.Join(err, vfs.WriteFile(writable, "a", []byte("data"))))
	_, err = vfs.OpenDirReadOnly(path)
	testutil.RequireErrorIs(t, err, vfs.ErrLocked)
	testutil.RequireNoError(t, writable.Close())

	readOnly, err := vfs.OpenDirReadOnly(path)
	testutil.RequireNoError(t, err)
	defer readOnly.Close()
	testutil.RequireErrorIs(t, vfs.WriteFile(readOnly, "b", nil), vfs.ErrReadOnly)
	testutil.RequireErrorIs(t, readOnly.Rename("a", "b"), vfs.ErrReadOnly)
	testutil.RequireErrorIs(t, readOnly.Remove("a"), vfs.ErrReadOnly)
}

// A link into the runtime crashes a host that is built with -race -coverpkg=all.
func TestSource_DoesNotLinkIntoRuntime(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	testutil.RequireNoError(t, err)
	for _, path := range paths {
		source, err := os.ReadFile(path)
		testutil.RequireNoError(t, err)
		if bytes.Contains(source, []byte("\n//go:linkname")) {
			t.Errorf("%s has a linkname directive", path)
		}
	}
}
