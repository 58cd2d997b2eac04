package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/gofrs/flock"
)

var (
	// ErrLocked means that another node has the directory open.
	ErrLocked = errors.New("in use by another node")
	// ErrReadOnly is the result of a change to a directory from [OpenDirReadOnly].
	ErrReadOnly = errors.New("the directory is open read-only")
)

const lockFileName = "LOCK"

// Dir is an [FS] on disk.
type Dir struct {
	root     *os.Root // unlike those of os.OpenFile, its open files can be renamed on Windows
	lock     *flock.Flock
	readOnly bool
	// createdPaths are the directories and the lock file that OpenDir created, outermost first.
	createdPaths []string
}

// OpenDir creates a directory if it does not exist, and locks it until Close.
func OpenDir(path string) (*Dir, error) {
	d := &Dir{lock: flock.New(filepath.Join(path, lockFileName))}
	if err := d.createDirectory(path); err != nil {
		return nil, err
	}
	_, statErr := os.Stat(d.lock.Path())
	if err := d.lockAndOpen(path, d.lock.TryLock); err != nil {
		return nil, err
	}
	if errors.Is(statErr, fs.ErrNotExist) {
		d.createdPaths = append(d.createdPaths, d.lock.Path())
		inheritOwner(d.root, lockFileName)
	}
	return d, nil
}

// OpenDirReadOnly opens an existing directory without creating or changing any
// file. If there is a lock file, it holds a shared lock on it until Close.
func OpenDirReadOnly(path string) (*Dir, error) {
	d := &Dir{lock: flock.New(filepath.Join(path, lockFileName), flock.SetFlag(os.O_RDONLY)), readOnly: true}
	err := d.lockAndOpen(path, func() (bool, error) {
		locked, err := d.lock.TryRLock()
		if errors.Is(err, fs.ErrNotExist) {
			return true, nil
		}
		return locked, err
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Dir) lockAndOpen(path string, tryLock func() (bool, error)) error {
	locked, err := tryLock()
	if err != nil {
		return err
	}
	if !locked {
		return fmt.Errorf("%s is %w", path, ErrLocked)
	}
	d.root, err = os.OpenRoot(path)
	if err != nil {
		return errors.Join(err, d.lock.Unlock())
	}
	return nil
}

// createDirectory is a durable os.MkdirAll. Without the sync of each parent, a
// power cut could remove the whole store.
func (d *Dir) createDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if err := d.createDirectory(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	d.createdPaths = append(d.createdPaths, path)
	return syncDirectory(os.Open(parent))
}

// syncDirectory syncs and closes the result of opening a directory.
func syncDirectory(directory *os.File, openErr error) error {
	if openErr != nil {
		return openErr
	}
	defer directory.Close()
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory; NTFS journals the changes
	}
	return directory.Sync()
}

// Create implements [FS].
func (d *Dir) Create(name string) (File, error) {
	if d.readOnly {
		return nil, ErrReadOnly
	}
	file, err := d.openFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err == nil {
		inheritOwner(d.root, name)
	}
	return file, err
}

// Open implements [FS].
func (d *Dir) Open(name string) (File, error) {
	if d.readOnly {
		return d.openFile(name, os.O_RDONLY)
	}
	return d.openFile(name, os.O_RDWR)
}

func (d *Dir) openFile(name string, flags int) (File, error) {
	file, err := d.root.OpenFile(name, flags, 0o600)
	if err != nil {
		return nil, err
	}
	return diskFile{file}, nil
}

// Rename implements [FS].
func (d *Dir) Rename(from, to string) error {
	if d.readOnly {
		return ErrReadOnly
	}
	return d.root.Rename(from, to)
}

// Remove implements [FS].
func (d *Dir) Remove(name string) error {
	if d.readOnly {
		return ErrReadOnly
	}
	return d.root.Remove(name)
}

// List implements [FS].
func (d *Dir) List() ([]string, error) {
	entries, err := fs.ReadDir(d.root.FS(), ".")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Sync implements [FS].
func (d *Dir) Sync() error { return syncDirectory(d.root.Open(".")) }

// Close releases the lock.
func (d *Dir) Close() error { return errors.Join(d.root.Close(), d.lock.Unlock()) }

// CloseAndRemove is Close, and also removes the lock file and the directories
// that [OpenDir] created. It fails on a directory that is not empty.
func (d *Dir) CloseAndRemove() error {
	err := d.Close()
	for _, path := range slices.Backward(d.createdPaths) {
		if err == nil {
			err = os.Remove(path)
		}
	}
	return err
}

type diskFile struct{ *os.File }

func (f diskFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
