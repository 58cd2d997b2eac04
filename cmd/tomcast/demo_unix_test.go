//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestDemo_CleansUpAfterSignal(t *testing.T) {
	for name, test := range map[string]struct {
		signal    syscall.Signal
		afterLine string
	}{
		"Ctrl-C":                          {syscall.SIGINT, "  start"},
		"kill -9 while a site is stopped": {syscall.SIGKILL, "  restart it"},
	} {
		t.Run(name, func(t *testing.T) {
			// Every process of the demo inherits this pipe, so it ends when the last has gone.
			pipeReader, pipeWriter, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer pipeReader.Close()
			cmd := newDemoCommand(t, "--chaos")
			cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{pipeWriter}, &syscall.SysProcAttr{Setpgid: true}
			out, err := cmd.StdoutPipe()
			if err == nil {
				err = cmd.Start()
			}
			pipeWriter.Close()
			if err != nil {
				t.Fatal(err)
			}
			for lines := bufio.NewScanner(out); !strings.HasPrefix(lines.Text(), test.afterLine); {
				if !lines.Scan() {
					t.Fatalf("the demo ended early: %v", cmd.Wait())
				}
			}
			if files, _ := os.ReadDir(cmd.Dir); len(files) == 0 {
				t.Error("the demo has no files to leave")
			}
			time.Sleep(50 * time.Millisecond) // makes the next fault likely to be active; the test must pass at any moment
			// A terminal signals the whole process group.
			if err := syscall.Kill(-cmd.Process.Pid, test.signal); err != nil {
				t.Fatal(err)
			}
			if cmd.Wait() == nil {
				t.Error("the demo reported success")
			}
			_ = pipeReader.SetReadDeadline(time.Now().Add(time.Minute))
			if _, err := io.ReadAll(pipeReader); err != nil {
				t.Errorf("a site is still running: %v", err)
			}
		})
	}
}
