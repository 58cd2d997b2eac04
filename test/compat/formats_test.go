// Package compat_test requires this build to open, without loss, the data that
// each release wrote. testdata/FORMAT/APPLICATION has a directory and a backup.
// Never rewrite a data set: when a format is released, add its own with -pin.
package compat_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

func forEachDataSet(t *testing.T, test func(t *testing.T, path string, app application)) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*", "*"))
	testutil.RequireNoError(t, err)
	if len(paths) == 0 {
		t.Fatal("testdata has no data sets")
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			test(t, path, applications[strings.TrimSuffix(filepath.Base(path), noSnapshotSuffix)])
		})
	}
}

func readBackup(t *testing.T, path string) []byte {
	data, err := os.ReadFile(filepath.Join(path, "backup"))
	testutil.RequireNoError(t, err)
	return data
}

func verifyBackup(t *testing.T, app application, stream []byte) {
	dir := t.TempDir()
	_, err := tomcast.Restore(dir, 0, bytes.NewReader(stream))
	testutil.RequireNoError(t, err)
	_, err = tomcast.Recover(dir)
	testutil.RequireNoError(t, err)
	app.verify(t, newConfig(dir), true)
}

func TestReleasedBackup_Restores(t *testing.T) {
	forEachDataSet(t, func(t *testing.T, path string, app application) { verifyBackup(t, app, readBackup(t, path)) })
}

func TestReleasedDirectory_Opens(t *testing.T) {
	forEachDataSet(t, func(t *testing.T, path string, app application) {
		app.verify(t, newConfig(storagetest.SaveDirectory(t, storagetest.LoadDirectory(t, filepath.Join(path, "dir")))), false)
	})
}

// The backup has the current format, and embeds a snapshot of the released one.
func TestReleasedDirectory_BacksUpAfterMigration(t *testing.T) {
	forEachDataSet(t, func(t *testing.T, path string, app application) {
		store, recovered, err := logstore.Open(storagetest.LoadDirectory(t, filepath.Join(path, "dir")), membership.Voter{}, logstore.Options{})
		testutil.RequireNoError(t, err)
		var stream bytes.Buffer
		_, err = store.Backup(&stream, 1, recovered.State.Group)
		testutil.RequireNoError(t, err)
		verifyBackup(t, app, stream.Bytes())
	})
}

func TestReleasedDirectory_SurvivesPowerCutDuringMigration(t *testing.T) {
	forEachDataSet(t, func(t *testing.T, path string, app application) {
		var verified []map[string]string
		storagetest.ForEachPowerCut(t, storagetest.LoadDirectory(t, filepath.Join(path, "dir")), func(fs *vfs.Mem) error {
			_, _, err := logstore.Open(fs, membership.Voter{}, logstore.Options{})
			return err
		}, func(after *vfs.Mem, completed bool) {
			files := storagetest.ReadFiles(t, after)
			// An earlier release refuses a directory with any segment of a later format.
			lastSegment := files[slices.Max(storagetest.ListFiles(t, after, "log-"))]
			if format := binary.LittleEndian.Uint32([]byte(lastSegment[8:])); completed && format != wal.Format {
				t.Errorf("the last segment has format %d after the migration", format)
			}
			if slices.ContainsFunc(verified, func(other map[string]string) bool { return maps.Equal(other, files) }) {
				return
			}
			verified = append(verified, files)
			t.Run("outcome", func(t *testing.T) { app.verify(t, newConfig(storagetest.SaveDirectory(t, after)), false) })
		})
	})
}

func TestNewerFormat_IsRefusedUnchanged(t *testing.T) {
	path := filepath.Join("testdata", "1", "log")
	// incrementFormat also updates the checksum that follows the first checkedBytes.
	incrementFormat := func(data []byte, checkedBytes int) []byte {
		binary.LittleEndian.PutUint32(data[8:], wal.Format+1)
		binary.LittleEndian.PutUint32(data[checkedBytes:], history.Checksum(data[:checkedBytes]))
		return data
	}
	for _, prefix := range []string{"log-", "snap-"} {
		fs := storagetest.LoadDirectory(t, filepath.Join(path, "dir"))
		name := storagetest.ListFiles(t, fs, prefix)[0]
		data := storagetest.ReadFile(t, fs, name)
		testutil.RequireNoError(t, errors.Join(vfs.WriteFile(fs, name, incrementFormat(data, map[string]int{"log-": 16, "snap-": len(data) - 4}[prefix])), vfs.WriteFile(fs, "LOCK", nil)))
		cfg := newConfig(storagetest.SaveDirectory(t, fs))
		cfg.Peers[2] = "b" // a node with peers would quarantine a corrupt file
		_, err := tomcast.Open(cfg)
		testutil.RequireErrorIs(t, err, tomcast.ErrFormat)
		if !maps.Equal(storagetest.ReadFiles(t, storagetest.LoadDirectory(t, cfg.Dir)), storagetest.ReadFiles(t, fs)) {
			t.Errorf("the directory with a newer %s was changed", name)
		}
	}
	_, err := tomcast.Restore(t.TempDir(), 0, bytes.NewReader(incrementFormat(readBackup(t, path), 12)))
	testutil.RequireErrorIs(t, err, tomcast.ErrFormat)
}
