package wal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
)

// The stored formats. Segments, snapshots and backups each state their own.
const (
	// Format1 is the format of the first release. It has no extension blocks.
	Format1 = 1
	// Format is the format that this build writes.
	Format = 2
)

var (
	// ErrCorrupt matches corruption that a power cut cannot explain.
	ErrCorrupt = errors.New("stored data is corrupt")
	// ErrFormat matches a file from a newer release.
	ErrFormat = errors.New("stored data has a newer format")
	// ErrDropped means that compaction has removed the requested data.
	ErrDropped = errors.New("the history has been compacted")
)

// CorruptionError locates corruption. It matches [ErrCorrupt].
type CorruptionError struct {
	File   string
	Offset int64
	Reason string
}

// NewCorruptionError returns a [*CorruptionError] with a formatted reason.
func NewCorruptionError(file string, offset int64, format string, args ...any) error {
	return &CorruptionError{file, offset, fmt.Sprintf(format, args...)}
}

func (e *CorruptionError) Error() string {
	return fmt.Sprintf("%v: %s at offset %d: %s", ErrCorrupt, e.File, e.Offset, e.Reason)
}

func (e *CorruptionError) Unwrap() error { return ErrCorrupt }

// ClassifyReadError converts the error from reading data that is known to have
// been stored. A missing file, a truncated file and an unreadable sector are
// corruption. Any other error, such as a lack of descriptors, is unchanged.
func ClassifyReadError(file string, offset int64, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return NewCorruptionError(file, offset, "the file is missing")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return NewCorruptionError(file, offset, "the file is truncated")
	case errors.Is(err, syscall.EIO):
		return NewCorruptionError(file, offset, "%v", err)
	}
	return err
}

// CheckFormat returns an error that matches [ErrFormat] unless this build reads format.
func CheckFormat(file string, format uint32) error {
	if format < Format1 || format > Format {
		return fmt.Errorf("%w: %s has format %d and this build reads formats %d to %d: upgrade tomcast", ErrFormat, file, format, Format1, Format)
	}
	return nil
}
