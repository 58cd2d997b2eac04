//go:build unix

package tutorial

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/procgroup"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

var (
	codeBlock       = regexp.MustCompile("(?s)(?:Save this as `([\\w.]+)`:\n\n)?```(\\w*)\n(.*?)```")
	loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// parseTutorial returns a script that runs the sh blocks and saves the go blocks,
// and the text blocks, which are its expected output.
func parseTutorial(t *testing.T, markdown string) (script, expectedOutput string) {
	for _, block := range codeBlock.FindAllStringSubmatch(markdown, -1) {
		fileName, language, body := block[1], block[2], block[3]
		switch {
		case language == "sh":
			script += body
		case language == "text":
			expectedOutput += body
		case language == "go" && fileName != "":
			script += fmt.Sprintf("cat > %s <<'END_OF_FILE'\n%sEND_OF_FILE\n", fileName, body)
		default:
			t.Fatalf("expected an sh block, a text block or a named go block, found:\n%s", block[0])
		}
	}
	return script, expectedOutput
}

func replaceWithReservedAddresses(t *testing.T, script string) string {
	reserved := map[string]string{}
	return loopbackAddress.ReplaceAllStringFunc(script, func(address string) string {
		if reserved[address] == "" {
			reserved[address] = testutil.ReserveAddress(t)
		}
		return reserved[address]
	})
}

func TestTutorial_PrintsTheDocumentedOutput(t *testing.T) {
	root, err := filepath.Abs("../..")
	testutil.RequireNoError(t, err)
	markdown, err := os.ReadFile(filepath.Join(root, "docs/tutorial.md"))
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, proccluster.TrackSources("github.com/tomcast/tomcast/replica"))
	script, expectedOutput := parseTutorial(t, string(markdown))
	if expectedOutput == "" {
		t.Fatal("the tutorial has no expected output")
	}
	script = replaceWithReservedAddresses(t, script)
	script = strings.ReplaceAll(script, "/path/to/tomcast", strconv.Quote(root))

	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(testutil.ContextWithTimeout(t, 5*time.Minute), "bash", "-c", script)
	cmd.Dir = t.TempDir()
	// The build uses only the module cache. With -e, go mod tidy tolerates the
	// absence of modules that only the dependencies' own tests import.
	cmd.Env = append(proccluster.CleanEnv(), "GOWORK=off", "GOPROXY=off", "GOSUMDB=off", "GOFLAGS=-e "+os.Getenv("GOFLAGS"))
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return procgroup.Kill(cmd.Process) }
	testutil.RequireNoError(t, procgroup.Start(cmd, procgroup.KillOnParentExit))
	err = cmd.Wait()
	if err != nil || stdout.String() != expectedOutput {
		t.Errorf("the script ended with error %v and printed:\n%s\nexpected:\n%s\nstandard error:\n%s", err, &stdout, expectedOutput, &stderr)
	}
}
