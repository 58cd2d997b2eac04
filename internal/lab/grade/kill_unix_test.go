//go:build unix

package grade

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// The program's child holds a pipe open and ignores its input, so the pipe
// ends only if the grader kills the child too.
func TestGrade_CancelKillsChildProcesses(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "alive")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	gradeErr := make(chan error)
	go func() {
		_, err := Grade(ctx, newOptions("sh", "-c", `(echo up; sleep 100; echo survived) >"$0" & wait`, fifo))
		gradeErr <- err
	}()
	pipe, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	if _, err := io.ReadFull(pipe, make([]byte, maxGroupSize*len("up\n"))); err != nil {
		t.Fatal(err)
	}
	interrupt()
	if err := <-gradeErr; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if rest, _ := io.ReadAll(pipe); len(rest) > 0 {
		t.Errorf("a child wrote %q", rest)
	}
}
