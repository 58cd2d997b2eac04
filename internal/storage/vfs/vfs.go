// Package vfs is the filesystem interface of the store: one flat directory.
// [Dir] is a directory on disk, and [Mem] is one in memory with fault injection.
package vfs

import (
	"errors"
	"io"
	"regexp"
	"slices"
)

// FS is one directory. It is safe for concurrent use.
type FS interface {
	// Create creates or truncates a file.
	Create(name string) (File, error)
	// Open opens an existing file for reading and, unless the FS is read-only, writing.
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	// List returns the sorted file names. The caller owns the slice.
	List() ([]string, error)
	// Sync makes creations, renames and removals durable.
	Sync() error
	Close() error
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the contents durable. After an error, reads may return data
	// that is not on disk, and that a later Sync does not write.
	Sync() error
}

// ListMatching returns the sorted names that match pattern.
func ListMatching(fs FS, pattern *regexp.Regexp) ([]string, error) {
	names, err := fs.List()
	return slices.DeleteFunc(names, func(name string) bool { return !pattern.MatchString(name) }), err
}

// RemoveMatching removes the files whose names match pattern.
func RemoveMatching(fs FS, pattern *regexp.Regexp) error {
	names, err := ListMatching(fs, pattern)
	for _, name := range names {
		err = errors.Join(err, fs.Remove(name))
	}
	return err
}

// ReadFile returns the contents of a file. It reuses buffer, which may be nil,
// if that has the capacity.
func ReadFile(fs FS, name string, buffer []byte) ([]byte, error) {
	file, err := fs.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	data := slices.Grow(buffer[:0], int(size))[:size]
	_, err = io.ReadFull(io.NewSectionReader(file, 0, size), data)
	return data, err
}

// WriteFile replaces the contents of a file, and syncs it and the directory.
func WriteFile(fs FS, name string, data []byte) error {
	file, err := fs.Create(name)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	return errors.Join(err, file.Sync(), file.Close(), fs.Sync())
}

// CopyFiles copies every file of source into destination, durably.
func CopyFiles(destination, source FS) error {
	names, err := source.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		data, err := ReadFile(source, name, nil)
		if err != nil {
			return err
		}
		if err := WriteFile(destination, name, data); err != nil {
			return err
		}
	}
	return nil
}
