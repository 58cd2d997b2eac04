package recovery

import (
	"cmp"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// Inspection describes a data directory or a backup.
type Inspection struct {
	// Kind is "directory" or "backup".
	Kind        string          `json:"kind"`
	ID          clock.ProcessID `json:"id"`
	Group       string          `json:"group"`
	Application string          `json:"application"`
	// Voters and Index are as of the last message known to be delivered.
	Voters []clock.ProcessID `json:"voters"`
	Index  uint64            `json:"index"`
	// Bytes is the size of the backup, or of the directory's files.
	Bytes uint64 `json:"bytes"`
	// Corrupt means that a directory has corrupt or quarantined files, but can be opened.
	Corrupt bool `json:"corrupt"`
	// Repairs are what a node would do on opening the directory.
	Repairs []string `json:"repairs,omitempty"`
}

// Inspect verifies every checksum of a stopped node's directory or of a backup, and writes no file.
func Inspect(path string) (Inspection, error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() && path != StandardStream {
		return inspectDirectory(path)
	}
	return inspectBackup(path)
}

func newInspection(kind string, id clock.ProcessID, group membership.GroupID, application string, metadata *history.Metadata) Inspection {
	inspection := Inspection{Kind: kind, ID: id, Application: application, Voters: metadata.View.Voters.Processes(), Index: metadata.Index}
	if group != 0 {
		inspection.Group = fmt.Sprintf("%016x", uint64(group))
	}
	return inspection
}

func inspectDirectory(path string) (Inspection, error) {
	directory, err := vfs.OpenDirReadOnly(path)
	if err != nil {
		return Inspection{}, adviseIfLocked(err)
	}
	defer directory.Close()
	recovered, err := logstore.Inspect(directory)
	if err != nil {
		return Inspection{}, fmt.Errorf("%s: %w", path, err)
	}
	inspection := newInspection("directory", recovered.State.Self.Process, recovered.State.Group, recovered.Application, recovered.Metadata)
	inspection.Corrupt = recovered.Quarantined
	inspection.Repairs = recovered.Repairs
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			inspection.Bytes += uint64(info.Size())
		}
	}
	return inspection, err
}

func inspectBackup(path string) (Inspection, error) {
	input, err := openBackup(path, "Verified")
	if err != nil {
		return Inspection{}, err
	}
	defer input.Close()
	manifest, metadata, err := logstore.InspectBackup(input)
	if err != nil {
		return Inspection{}, fmt.Errorf("%s: %w", path, err)
	}
	inspection := newInspection("backup", manifest.Process, manifest.Group, manifest.Application, metadata)
	inspection.Bytes = input.byteCount
	return inspection, nil
}

// Format describes an inspection for an operator.
func (i Inspection) Format() string {
	condition := "is intact"
	if i.Corrupt {
		condition = "has CORRUPT or quarantined files"
	}
	text := fmt.Sprintf("This %s of node %d %s.\n\nGroup        %s\nApplication  %q\nVoters       %s\nLast index   %d\nSize         %s\n",
		i.Kind, i.ID, condition, cmp.Or(i.Group, "none yet"), i.Application, console.FormatNodes(i.Voters), i.Index, humanize.IBytes(i.Bytes))
	for _, repair := range i.Repairs {
		text += "Next start   " + repair + "\n"
	}
	return text
}
