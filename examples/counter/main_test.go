package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func Example() {
	main()
	// Output:
	// 10
	// 20
	// 30
}

func TestCounter_RunsInSeparateModule(t *testing.T) {
	const module = "github.com/tomcast/tomcast"
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	// Our go.mod and go.sum pin the dependencies, so the test needs no network.
	for _, file := range []string{"main.go", "../../go.mod", "../../go.sum"} {
		content, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(file)), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	runGo := func(args ...string) string {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOWORK=off")
		cmd.Stderr = &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, &stderr)
		}
		return string(output)
	}
	runGo("mod", "edit", "-module=example.test/counter", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	if output := runGo("run", "."); output != "10\n20\n30\n" {
		t.Errorf("the output is %q, expected 10, 20 and 30", output)
	}
	linked := runGo("list", "-deps", ".")
	for _, forbidden := range []string{"alecthomas/kong", "go-pretty", "porcupine", module + "/tomcast/admin", module + "/internal/lab"} {
		if strings.Contains(linked, forbidden) {
			t.Errorf("a program that embeds a replica links %s", forbidden)
		}
	}
}

func TestREADME_QuotesCounter(t *testing.T) {
	program, errProgram := os.ReadFile("main.go")
	readme, errReadme := os.ReadFile("../../README.md")
	if errProgram != nil || errReadme != nil || !strings.Contains(string(readme), string(program)) {
		t.Errorf("README.md does not quote all of main.go: %v, %v", errProgram, errReadme)
	}
}
