package scenario

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// Names lists the built-in scenarios, in the order of a lesson.
func Names() []string {
	return []string{
		"no-ordering", "two-sites", "three-sites", "early-ack", "late-update", "real-time",
		"starvation", "bare-id", "overtaking", "post-dated", "crash", "view-change",
		"slow-member", "majority-acks", "slow-follower",
	}
}

// LoadBuiltin returns a built-in scenario.
func LoadBuiltin(name string) (*Scenario, error) {
	data, err := builtinFiles.ReadFile("builtin/" + name + ".yaml")
	if err != nil {
		return nil, errors.New(formatUnknownValue("scenario", name, Names()))
	}
	return Parse(data)
}

// Builtins yields every built-in scenario with its name.
func Builtins() iter.Seq2[string, *Scenario] {
	return func(yield func(string, *Scenario) bool) {
		for _, name := range Names() {
			s, err := LoadBuiltin(name)
			if err != nil {
				panic(err) // the files are embedded, and tests parse them
			}
			if !yield(name, s) {
				return
			}
		}
	}
}

var linkTokenPattern = regexp.MustCompile(`^https?://.*#run=([\w-]*)`)

// Load returns the scenario that a command line names: a built-in one, a shared
// link or a file. A link is only read, never fetched.
func Load(name string) (*Scenario, error) {
	if slices.Contains(Names(), name) {
		return LoadBuiltin(name)
	}
	if match := linkTokenPattern.FindStringSubmatch(name); match != nil {
		return DecodeToken(match[1])
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		// The extension was omitted, or Notepad appended ".txt".
		if candidates, _ := filepath.Glob(name + ".*"); candidates != nil {
			shortest := slices.MinFunc(candidates, func(a, b string) int { return len(a) - len(b) })
			return nil, fmt.Errorf("there is no file %q; did you mean %q?", name, shortest)
		}
		if !strings.ContainsAny(name, `./\`) {
			return LoadBuiltin(name)
		}
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	s, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return s, nil
}
