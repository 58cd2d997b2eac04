// Package storagetest has the helpers that the tests of stored data share.
package storagetest

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
)

// ErrPowerCut is the error of every change after the limit of [FailAfter].
var ErrPowerCut = errors.New("power cut")

// FailAfter lets changeCount more changes to fs succeed, and fails all later ones.
func FailAfter(fs *vfs.Mem, changeCount int) {
	fs.SetFault(func(vfs.Op, string) error {
		if changeCount == 0 {
			return ErrPowerCut
		}
		changeCount--
		return nil
	})
}

// ForEachPowerCut runs operation on a copy of initial once for each change that
// it makes, with a power cut before that change, and once more to completion.
// It passes several possible results of each power cut to check.
func ForEachPowerCut(t testing.TB, initial *vfs.Mem, operation func(*vfs.Mem) error, check func(after *vfs.Mem, completed bool)) {
	t.Helper()
	for changeCount, completed := 0, false; !completed; changeCount++ {
		fs := initial.Clone()
		FailAfter(fs, changeCount)
		err := operation(fs)
		completed = err == nil
		if !completed {
			testutil.RequireErrorIs(t, err, ErrPowerCut)
		}
		check(fs.PowerCut(nil), completed)
		check(fs.PowerCut(rand.New(rand.NewPCG(uint64(changeCount), 0))), completed)
		check(fs.Clone(), completed)
	}
}

// ReadFile returns the contents of a file.
func ReadFile(t testing.TB, fs vfs.FS, name string) []byte {
	t.Helper()
	data, err := vfs.ReadFile(fs, name, nil)
	testutil.RequireNoError(t, err)
	return data
}

// ReadFiles returns the contents of every file by name.
func ReadFiles(t testing.TB, fs vfs.FS) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, name := range ListFiles(t, fs, "") {
		files[name] = string(ReadFile(t, fs, name))
	}
	return files
}

// ListFiles returns the sorted names that start with prefix.
func ListFiles(t testing.TB, fs vfs.FS, prefix string) []string {
	t.Helper()
	names, err := fs.List()
	testutil.RequireNoError(t, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// LoadDirectory copies a directory on disk into memory.
func LoadDirectory(t testing.TB, path string) *vfs.Mem {
	t.Helper()
	dir, err := vfs.OpenDirReadOnly(path)
	testutil.RequireNoError(t, err)
	fs := vfs.NewMem()
	testutil.RequireNoError(t, errors.Join(vfs.CopyFiles(fs, dir), dir.Close()))
	return fs
}

// SaveDirectory copies fs into a new temporary directory, and returns its path.
func SaveDirectory(t testing.TB, fs vfs.FS) string {
	t.Helper()
	path := t.TempDir()
	for name, contents := range ReadFiles(t, fs) {
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(path, name), []byte(contents), 0o600))
	}
	return path
}

// NewEntry returns the entry with sequence number number from process 1, with one message.
func NewEntry(epoch membership.Epoch, number uint64, payload string) *history.Entry {
	body := history.AppendMessage(nil, []byte(payload))
	return &history.Entry{
		EntryID: membership.EntryID{Epoch: epoch, Timestamp: clock.Timestamp{Time: clock.Time(number), Process: 1}},
		Session: history.Session{ID: 1}, Sequence: number, MessageCount: 1, BodyChecksum: history.Checksum(body), Body: body,
	}
}

// WriteString returns a function that writes state, for a snapshot.
func WriteString(state string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, state)
		return err
	}
}

// InjectCorruption deletes, truncates, swaps or flips a bit of one random
// segment or snapshot, and describes the change.
func InjectCorruption(t testing.TB, fs *vfs.Mem, random *rand.Rand) string {
	t.Helper()
	names := slices.Concat(ListFiles(t, fs, "log-"), ListFiles(t, fs, "snap-"))
	name := names[random.IntN(len(names))]
	data := ReadFile(t, fs, name)
	offset := random.IntN(len(data))
	switch random.IntN(4) {
	case 0:
		testutil.RequireNoError(t, fs.Remove(name))
		return "removed " + name
	case 1:
		testutil.RequireNoError(t, vfs.WriteFile(fs, name, data[:offset]))
		return fmt.Sprintf("truncated %s at %d", name, offset)
	case 2:
		other := names[random.IntN(len(names))]
		testutil.RequireNoError(t, errors.Join(vfs.WriteFile(fs, name, ReadFile(t, fs, other)), vfs.WriteFile(fs, other, data)))
		return fmt.Sprintf("swapped %s and %s", name, other)
	}
	fs.FlipBit(name, uint64(8*offset+random.IntN(8)))
	return fmt.Sprintf("flipped a bit of %s at %d", name, offset)
}
