// Package proccluster runs a test cluster of real tomcast processes on loopback,
// and runs commands against it. The test package's TestMain must call [Main].
package proccluster

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

const modulePath = "github.com/tomcast/tomcast"

var binaryDirectory string

// Main runs the tests, and then deletes the binary that they built.
func Main(m *testing.M) {
	var err error
	binaryDirectory, err = os.MkdirTemp("", "tomcast-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binaryDirectory)
	m.Run()
}

// Binary returns the path of the tomcast command, which the first call builds.
func Binary(t testing.TB) string {
	t.Helper()
	if binaryDirectory == "" {
		t.Fatal("TestMain must call proccluster.Main")
	}
	testutil.RequireNoError(t, buildBinary())
	return filepath.Join(binaryDirectory, "tomcast")
}

var buildBinary = sync.OnceValue(func() error {
	output, err := exec.Command("go", "build", "-o", binaryDirectory, modulePath+"/cmd/tomcast").CombinedOutput()
	if err != nil {
		return fmt.Errorf("go build: %w: %s", err, output)
	}
	return TrackSources(modulePath + "/cmd/tomcast")
})

// TrackSources lists the directories of a package and of its dependencies in this
// module. go test records that, and so discards a cached result when a program
// that the test builds has changed.
func TrackSources(importPath string) error {
	const format = "{{if and .Module .Module.Main}}{{.Dir}}{{end}}"
	output, err := exec.Command("go", "list", "-deps", "-f", format, importPath).Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	for line := range strings.Lines(string(output)) {
		err := filepath.WalkDir(strings.TrimSpace(line), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	return nil
}

// CleanEnv returns this process's environment without TOMCAST_ and proxy variables.
func CleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "TOMCAST_") || strings.Contains(strings.ToLower(variable), "_proxy=")
	})
}
