package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
)

var errBackupTruncated = errors.New("the backup was truncated")

// Saved describes a backup file.
type Saved struct {
	File  string          `json:"file"`
	Bytes int64           `json:"bytes"`
	Node  clock.ProcessID `json:"node"`
	Index uint64          `json:"index"`
	// Current is whether that node was in an active view.
	Current bool `json:"current"`
}

// SaveBackup copies all that one node stores to a new file, which appears only
// when it is complete and synced. It prefers a node that is ready, since any other
// may be far behind. The bytes are also written to progress.
func (c *Client) SaveBackup(ctx context.Context, path string, progress io.Writer) (Saved, error) {
	saved := Saved{File: path}
	_, err := os.Lstat(path)
	if err == nil {
		return saved, fmt.Errorf("%s already exists: choose another name", path)
	}
	err = c.useBackupSource(ctx, &saved, func(a *attempt) error { return a.saveBackup(ctx, &saved, progress) })
	return saved, err
}

// StreamBackup is [Client.SaveBackup] to a writer. Once it has written a byte it
// cannot move to another node, and after an error the output is a truncated backup.
func (c *Client) StreamBackup(ctx context.Context, output io.Writer) (saved Saved, err error) {
	err = c.useBackupSource(ctx, &saved, func(a *attempt) error {
		err := a.downloadBackup(ctx, &saved, output)
		if err != nil && saved.Bytes > 0 {
			return fatalError{fmt.Errorf("the output is incomplete, after %d bytes: %w", saved.Bytes, err)}
		}
		return err
	})
	return saved, err
}

// useBackupSource calls download for one server after another, and describes that server in saved.
func (c *Client) useBackupSource(ctx context.Context, saved *Saved, download func(*attempt) error) error {
	preferred, err := c.GetPreferred(ctx, StatusPath, (*readiness).requireReady)
	if err != nil {
		return err
	}
	return c.failOver(ctx, retryPolicy{timeout: c.timeout}, func(a *attempt) error {
		source, err := a.get[readiness](ctx, StatusPath)
		if err != nil {
			return err
		}
		if preferred.Ready && !source.Ready {
			return source.requireReady()
		}
		saved.Node = source.ID
		saved.Current = source.Ready
		return download(a)
	})
}

func (a *attempt) saveBackup(ctx context.Context, saved *Saved, progress io.Writer) error {
	file, err := os.CreateTemp(filepath.Dir(saved.File), filepath.Base(saved.File)+".partial-")
	if err != nil {
		return fatalError{err}
	}
	defer os.Remove(file.Name())
	defer file.Close()
	err = a.downloadBackup(ctx, saved, io.MultiWriter(file, progress))
	if err != nil {
		return err
	}
	err = errors.Join(file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), saved.File)
	}
	if err != nil {
		return fatalError{err}
	}
	return nil
}

// downloadBackup writes all of the response but its footer, which it validates.
func (a *attempt) downloadBackup(ctx context.Context, saved *Saved, output io.Writer) error {
	saved.Bytes = 0
	response, err := a.open(ctx, Request{Method: http.MethodGet, Path: "/v1/backup?end=true"}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := bufio.NewReaderSize(response.Body, 1<<20)
	for {
		buffered, readErr := body.Peek(body.Size())
		dataLength := max(0, len(buffered)-httpapi.BackupFooterBytes)
		writtenCount, err := output.Write(buffered[:dataLength])
		saved.Bytes += int64(writtenCount)
		switch {
		case err != nil:
			return fatalError{err}
		case errors.Is(readErr, io.EOF):
			saved.Index, err = parseFooter(buffered[dataLength:], saved.Bytes)
			return err
		case readErr != nil:
			return readErr
		}
		_, _ = body.Discard(dataLength) // those bytes are buffered
	}
}

// parseFooter returns the last index of a backup of size bytes.
func parseFooter(footer []byte, size int64) (uint64, error) {
	if len(footer) < httpapi.BackupFooterBytes {
		return 0, errBackupTruncated
	}
	index, ok := httpapi.ParseBackupFooter([httpapi.BackupFooterBytes]byte(footer), size)
	if !ok {
		return 0, errBackupTruncated
	}
	return index, nil
}
