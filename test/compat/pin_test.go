package compat_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

var pin = flag.Bool("pin", false, "write the data sets of the current format that testdata lacks")

const noSnapshotSuffix = "-no-snapshot"

func newConfig(dir string) tomcast.Config {
	return tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, Dir: dir, Network: transport.NewMemory()}
}

func TestPinCurrentFormat(t *testing.T) {
	if !*pin {
		t.Skip("run with -pin when a format is released")
	}
	for name, app := range applications {
		for _, suffix := range []string{"", noSnapshotSuffix} {
			path := filepath.Join("testdata", fmt.Sprint(wal.Format), name+suffix)
			if _, err := os.Stat(path); err == nil || name+suffix == "retained"+noSnapshotSuffix {
				continue
			}
			cfg := newConfig(filepath.Join(path, "dir"))
			node := app.populate(t, cfg, suffix == "")
			var stream bytes.Buffer
			_, err := node.Backup(&stream)
			testutil.RequireNoError(t, errors.Join(err, node.Close(), os.Remove(filepath.Join(cfg.Dir, "LOCK"))))
			testutil.RequireNoError(t, os.WriteFile(filepath.Join(path, "backup"), stream.Bytes(), 0o600))
		}
	}
}
