package tomcast

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// Stored describes a data directory.
type Stored struct {
	ID clock.ProcessID `json:"id"`
	// Index is the last message known to be delivered.
	Index uint64 `json:"index"`
	// Undelivered is the number of later messages that the directory holds,
	// which [Recover] delivers.
	Undelivered uint64 `json:"undelivered"`
	// View is the last that it knows. Of several survivors, the one with the
	// highest epoch, and then the most messages, has lost the least.
	View View `json:"view"`
}

// Inspect verifies and describes the directory of a node that is not running.
// It needs only read access, and creates or changes no file.
func Inspect(dir string) (Stored, error) {
	if err := checkDirectoryExists(dir); err != nil {
		return Stored{}, err
	}
	fs, err := vfs.OpenDirReadOnly(dir)
	if err != nil {
		return Stored{}, err
	}
	defer fs.Close()
	recovered, err := logstore.Inspect(fs)
	if err != nil {
		return Stored{}, fmt.Errorf("%s: %w", dir, err)
	}
	return describeStore(recovered), nil
}

func checkDirectoryExists(dir string) error {
	_, err := os.Stat(dir)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s %w: %w", dir, logstore.ErrEmpty, os.ErrNotExist)
	}
	return err
}

func describeStore(recovered *logstore.Recovered) Stored {
	latestView := recovered.Metadata.View
	for _, view := range []membership.View{recovered.State.Installed, recovered.RetiredView} {
		if view.Epoch.After(latestView.Epoch) {
			latestView = view
		}
	}
	stored := Stored{ID: recovered.State.Self.Process, Index: recovered.Metadata.Index, View: toPublicView(latestView)}
	for _, entry := range slices.Concat(recovered.Undelivered, recovered.RetiredEntries) {
		stored.Undelivered += uint64(entry.MessageCount)
	}
	return stored
}

// Recover makes a stopped node's directory the only voter of a new group, for
// when a majority is permanently lost. Messages that were delivered without this
// node are lost. The other nodes rejoin with empty directories; with their old
// ones they are refused. To recover from a backup, call [Restore] first.
func Recover(dir string) (Stored, error) {
	return modifyDirectory(dir, func(store *logstore.Store, recovered *logstore.Recovered) error {
		e := engine.New(engine.Config{Rand: newRand(), Rule: new(Config).rule(), CheckpointBytes: 1 << 62, UnixMicros: new(Config).getUnixMicros}, &recovered.StoredState)
		if err := e.Recover(); err != nil {
			return err
		}
		for effects := e.Flush(); len(effects.Writes) > 0 || effects.Halt != nil; effects = e.Flush() {
			result, err := store.Write(effects.Writes)
			if err != nil || effects.Halt != nil {
				return errors.Join(effects.Halt, err)
			}
			effects.Reset()
			e.Written(result, 0)
		}
		return nil
	})
}

// Restore unpacks a backup into a new directory, for the node with the given ID,
// or for the one that made the backup if that is 0. The directory has no vote:
// start it beside a working group, which brings it up to date, or [Recover] it.
// If Restore fails, it removes the files and directories that it created.
func Restore(dir string, id clock.ProcessID, backup io.Reader) (Stored, error) {
	fs, err := vfs.OpenDir(dir)
	if err != nil {
		return Stored{}, err
	}
	options := new(Config).buildStoreOptions()
	options.Archive = true // until a node opens the store with its own Retain
	if err := logstore.Restore(fs, backup, membership.Voter{Process: id, Store: newStoreID()}, options); err != nil {
		return Stored{}, fmt.Errorf("restoring into %s: %w", dir, errors.Join(err, fs.CloseAndRemove()))
	}
	if err := fs.Close(); err != nil {
		return Stored{}, err
	}
	return Inspect(dir)
}

// MarkRestored removes the vote of a directory that was restored from a copy of
// its files or a disk image. Such a directory lacks its later promises, and peers
// that are equally stale cannot detect that. It keeps its messages for [Recover].
func MarkRestored(dir string) (Stored, error) {
	return modifyDirectory(dir, func(store *logstore.Store, recovered *logstore.Recovered) error {
		recovered.State.ResetIdentity(newStoreID())
		_, err := store.Write([]engine.StorageOp{{State: &recovered.State}})
		return err
	})
}

func newStoreID() membership.StoreID { return membership.StoreID(newRand().Uint64()) }

// modifyDirectory applies modify to an existing store, and describes the result.
func modifyDirectory(dir string, modify func(*logstore.Store, *logstore.Recovered) error) (Stored, error) {
	if err := checkDirectoryExists(dir); err != nil {
		return Stored{}, err
	}
	fs, err := vfs.OpenDir(dir)
	if err != nil {
		return Stored{}, err
	}
	store, recovered, err := logstore.Open(fs, membership.Voter{}, new(Config).buildStoreOptions())
	if err != nil {
		return Stored{}, fmt.Errorf("%s: %w", dir, errors.Join(err, fs.CloseAndRemove()))
	}
	err = modify(store, recovered)
	if err == nil {
		err = store.Seal()
	}
	err = errors.Join(err, store.Close(), fs.Close())
	if err != nil {
		return Stored{}, fmt.Errorf("%s: %w", dir, err)
	}
	return Inspect(dir)
}
