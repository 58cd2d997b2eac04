package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/recovery"
	"github.com/tomcast/tomcast/internal/httpapi/adminclient"
	"github.com/tomcast/tomcast/tomcast"
)

type backupCommand struct {
	File   string `arg:"" help:"The file to write, which must not exist, or - for standard output."`
	remote `embed:""`
}

func (c *backupCommand) Run(ctx context.Context) error {
	group, err := c.New()
	if err != nil {
		return err
	}
	if c.File == recovery.StandardStream {
		saved, err := recovery.BackupToStandardOutput(ctx, group)
		if err != nil {
			return err
		}
		return c.printTo(os.Stderr, saved, console.FormatBackup(saved))
	}
	saved, err := recovery.Backup(ctx, group, c.File)
	if err != nil {
		return err
	}
	return c.print(saved, console.FormatBackup(saved))
}

type inspectCommand struct {
	Path   string `arg:"" help:"A stopped node's data directory, a backup file, or - for standard input."`
	output `embed:""`
}

func (c *inspectCommand) Run() error {
	inspection, err := recovery.Inspect(c.Path)
	if err != nil {
		return err
	}
	err = c.print(inspection, inspection.Format())
	if err == nil && inspection.Corrupt {
		return silentExit(exitFailure)
	}
	return err
}

type restoreCommand struct {
	File   string          `arg:"" optional:"" help:"A file from backup, or - for standard input."`
	Dir    string          `required:"" placeholder:"DIR" help:"The data directory to create."`
	ID     clock.ProcessID `placeholder:"N" help:"The node that will use it. Default: the one that made the backup."`
	Copied bool            `help:"Take no backup file: the directory was restored from a copy or a disk image, and must give up its vote."`
	output `embed:""`
}

func (c *restoreCommand) Run() error {
	if c.Copied == (c.File != "") || c.Copied && c.ID != 0 {
		return usageError("give either a backup file, or --copied and no --id")
	}
	stored, err := c.restoreDirectory()
	if err != nil {
		return err
	}
	return c.print(stored, fmt.Sprintf("%s holds messages up to index %d for node %d, and has no vote.\n"+
		"Start it beside the working group or, if the group is gone, run: tomcast recover --dir %[1]s\n", c.Dir, stored.Index, stored.ID))
}

func (c *restoreCommand) restoreDirectory() (tomcast.Stored, error) {
	if c.Copied {
		return recovery.MarkRestored(c.Dir)
	}
	if info, err := os.Stat(c.File); err == nil && info.IsDir() {
		return tomcast.Stored{}, usageError(c.File + " is a directory: expected a backup file")
	}
	return recovery.Restore(c.File, c.Dir, c.ID)
}

type recoverCommand struct {
	Dir    string `placeholder:"DIR" xor:"source" required:"" help:"The survivor's data directory. Stop the node first."`
	Live   bool   `xor:"source" required:"" help:"Recover the running node at --server instead, for a node that has no data directory."`
	DryRun bool   `help:"Only describe what the survivor holds."`
	Yes    bool   `help:"Do not ask for confirmation."`
	remote `embed:""`
}

func (c *recoverCommand) Run() error {
	stored, commit, err := c.prepareRecovery(context.Background())
	if err != nil {
		return err
	}
	if c.DryRun {
		return c.print(stored, console.FormatRecoveryWarning(stored))
	}
	fmt.Fprintln(os.Stderr, console.FormatRecoveryWarning(stored))
	if !c.Yes && !console.Confirm(os.Stdin, os.Stderr, fmt.Sprintf("Recover from node %d?", stored.ID)) {
		return errors.New("nothing was changed")
	}
	if err := commit(); err != nil {
		return err
	}
	return c.print(stored, fmt.Sprintf("Node %d is the only voter of a new group. Once it runs, start the others with empty directories.\n"+
		"Indexes will jump, so that none of a lost message is used again.\n", stored.ID))
}

// prepareRecovery describes the survivor, and returns the call that recovers from it.
func (c *recoverCommand) prepareRecovery(ctx context.Context) (stored tomcast.Stored, commit func() error, err error) {
	if !c.Live {
		return recovery.Prepare(c.Dir)
	}
	group, err := c.New()
	if err != nil {
		return stored, nil, err
	}
	return adminclient.PrepareRecovery(ctx, group)
}
