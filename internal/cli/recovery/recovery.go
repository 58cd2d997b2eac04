// Package recovery implements the part of backup, inspection, restore and recovery that runs
// on the operator's own machine.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/tomcast"
)

// Backup saves a node to a new file. Once it returns, the file and its name both
// survive a power loss.
func Backup(ctx context.Context, group *client.Client, path string) (client.Saved, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return client.Saved{}, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer dir.Close()
	progress := console.NewProgress("Copied")
	defer progress.Clear()
	saved, err := group.SaveBackup(ctx, path, progress)
	if err == nil && runtime.GOOS != "windows" { // which cannot sync a directory
		err = dir.Sync()
	}
	return saved, err
}

// BackupToStandardOutput returns a [flags.UsageError] if that is a terminal.
func BackupToStandardOutput(ctx context.Context, group *client.Client) (client.Saved, error) {
	if console.IsTerminal(os.Stdout) {
		return client.Saved{}, flags.UsageError{Err: errors.New("standard output is a terminal: send the backup to a file or a pipe")}
	}
	progress := console.NewProgress("Copied")
	defer progress.Clear()
	saved, err := group.StreamBackup(ctx, io.MultiWriter(os.Stdout, progress))
	saved.File = StandardStream
	return saved, err
}

// Restore unpacks a backup file into dir, as [tomcast.Restore] does.
func Restore(path, dir string, id clock.ProcessID) (tomcast.Stored, error) {
	input, err := openBackup(path, "Restored")
	if err != nil {
		return tomcast.Stored{}, err
	}
	defer input.Close()
	stored, err := tomcast.Restore(dir, id, input)
	return stored, adviseIfLocked(err)
}

// MarkRestored removes the vote of a directory that came from a copy.
func MarkRestored(dir string) (tomcast.Stored, error) {
	stored, err := tomcast.MarkRestored(dir)
	return stored, adviseIfLocked(err)
}

// Prepare describes a stopped node's directory, and returns the call that makes it
// the only voter of a new group. adminclient.PrepareRecovery does the same for a running node.
func Prepare(dir string) (stored tomcast.Stored, commit func() error, err error) {
	stored, err = tomcast.Inspect(dir)
	return stored, func() error {
		_, err := tomcast.Recover(dir)
		return adviseIfLocked(err)
	}, adviseIfLocked(err)
}

func adviseIfLocked(err error) error {
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("%w: stop that node first", err)
	}
	return err
}
