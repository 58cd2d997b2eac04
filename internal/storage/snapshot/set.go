package snapshot

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// TempFile names a snapshot that is not yet in the set.
type TempFile string

// There is at most one temporary file from each source.
const (
	LocalTemp    TempFile = "tmp-own"      // from [Set.WriteTemp]
	ReceivedTemp TempFile = "tmp-received" // from a [Receiver]
)

var (
	fileNames = regexp.MustCompile("^" + NamePattern + "$")
	tempNames = regexp.MustCompile("^(" + string(LocalTemp) + "|" + string(ReceivedTemp) + ")$")
)

// Set is the intact snapshots in a directory. It is safe for concurrent use.
// List, Newest and Find never wait for the disk.
type Set struct {
	fs vfs.FS
	// filesMu is held while the files and infos disagree.
	filesMu sync.Mutex

	mu    sync.Mutex
	infos []Info // oldest first
}

// CorruptFile is a snapshot file that failed verification.
type CorruptFile struct {
	Entries uint64 // according to its name
	Err     error
}

// OpenSet verifies every snapshot file, and returns the corrupt ones separately,
// oldest first. It changes no file.
func OpenSet(fs vfs.FS) (*Set, []CorruptFile, error) {
	names, err := vfs.ListMatching(fs, fileNames)
	if err != nil {
		return nil, nil, err
	}
	set := &Set{fs: fs}
	var corrupt []CorruptFile
	for _, name := range names {
		entryCount, err := strconv.ParseUint(name[len(namePrefix):], 10, 64)
		if err != nil {
			continue // too large for a name that a store wrote
		}
		info, err := verifyNamedFile(fs, name)
		switch {
		case errors.Is(err, wal.ErrCorrupt):
			corrupt = append(corrupt, CorruptFile{entryCount, err})
		case err != nil:
			return nil, nil, err
		default:
			set.infos = append(set.infos, info)
		}
	}
	return set, corrupt, nil
}

func verifyNamedFile(fs vfs.FS, name string) (Info, error) {
	file, err := fs.Open(name)
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	info, _, err := verifyFile(file, name)
	if err == nil && info.FileName() != name {
		return Info{}, wal.NewCorruptionError(name, 0, "the file has the contents of %s", info.FileName())
	}
	return info, err
}

// RemoveTempFiles removes the files of interrupted writes and transfers.
func RemoveTempFiles(fs vfs.FS) error { return vfs.RemoveMatching(fs, tempNames) }

// List returns the snapshots, oldest first. The caller owns the slice.
func (s *Set) List() []Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.infos)
}

// Newest returns the latest snapshot, if there is one.
func (s *Set) Newest() (Info, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.infos) == 0 {
		return Info{}, false
	}
	return s.infos[len(s.infos)-1], true
}

// Find returns the snapshot after entryCount entries, if there is one.
func (s *Set) Find(entryCount uint64) (Info, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := s.searchLocked(entryCount)
	if !found {
		return Info{}, false
	}
	return s.infos[i], true
}

func (s *Set) searchLocked(entryCount uint64) (int, bool) {
	return slices.BinarySearchFunc(s.infos, entryCount, func(info Info, target uint64) int { return cmp.Compare(info.Entries, target) })
}

// WriteTemp writes and syncs [LocalTemp]. metadata must not change during the
// call. writeState is nil for a snapshot without state. Closing cancel fails the write.
func (s *Set) WriteTemp(metadata *history.Metadata, writeState func(io.Writer) error, cancel <-chan struct{}) (Info, error) {
	file, err := s.fs.Create(string(LocalTemp))
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	info, err := writeFile(file, metadata, writeState, cancel)
	if err != nil {
		return Info{}, errors.Join(err, s.RemoveTemp(LocalTemp))
	}
	return info, nil
}

// RemoveTemp discards a temporary file.
func (s *Set) RemoveTemp(temp TempFile) error { return s.fs.Remove(string(temp)) }

// Add durably renames the temporary file that info describes into the set. It
// atomically replaces a snapshot at the same position.
func (s *Set) Add(temp TempFile, info Info) error {
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	if err := s.fs.Rename(string(temp), info.FileName()); err != nil {
		return err
	}
	if err := s.fs.Sync(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := s.searchLocked(info.Entries)
	if found {
		s.infos[i] = info
	} else {
		s.infos = slices.Insert(s.infos, i, info)
	}
	return nil
}

// Remove deletes the snapshot after entryCount entries, intact or not. If
// keepPrefix is not empty, it renames the file with that prefix instead. It does
// not sync the directory, and a file that is already missing is no error.
func (s *Set) Remove(entryCount uint64, keepPrefix string) error {
	s.mu.Lock()
	s.infos = slices.DeleteFunc(s.infos, func(info Info) bool { return info.Entries == entryCount })
	s.mu.Unlock()
	name := FileName(entryCount)
	var err error
	if keepPrefix == "" {
		err = s.fs.Remove(name)
	} else {
		err = s.fs.Rename(name, keepPrefix+name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
