package recovery

import (
	"errors"
	"os"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
)

// StandardStream is the path that stands for standard input or output.
const StandardStream = "-"

// backupInput reads a backup, and shows its progress.
type backupInput struct {
	file      *os.File
	progress  *console.Progress
	byteCount uint64
}

// openBackup returns a [flags.UsageError] if it fails.
func openBackup(path, progressLabel string) (input *backupInput, err error) {
	input = &backupInput{file: os.Stdin, progress: console.NewProgress(progressLabel)}
	if path != StandardStream {
		input.file, err = os.Open(path)
	} else if console.IsTerminal(os.Stdin) {
		err = errors.New("standard input is a terminal: expected a backup from a file or a pipe")
	}
	if err != nil {
		return nil, flags.UsageError{Err: err}
	}
	return input, nil
}

func (b *backupInput) Read(p []byte) (int, error) {
	count, err := b.file.Read(p)
	b.byteCount += uint64(count)
	_, _ = b.progress.Write(p[:count]) // it never fails
	return count, err
}

func (b *backupInput) Close() error {
	b.progress.Clear()
	return b.file.Close()
}
