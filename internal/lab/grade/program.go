package grade

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/tomcast/tomcast/internal/procgroup"
)

// startupTimeoutFactor multiplies the timeout of the first reply, which may include compilation.
const startupTimeoutFactor = 6

// program is one running copy of the student's command.
type program struct {
	cmd     *exec.Cmd
	kill    context.CancelFunc
	stdin   io.Writer
	stdout  *bufio.Scanner
	stderr  tailBuffer
	options Options
	seq     int
}

func startProgram(ctx context.Context, options Options) (*program, error) {
	command := options.Command
	ctx, kill := context.WithCancel(ctx)
	p := &program{cmd: exec.CommandContext(ctx, command[0], command[1:]...), kill: kill, options: options}
	p.cmd.Stderr = &p.stderr
	p.cmd.WaitDelay = time.Second
	p.cmd.Cancel = func() error { return procgroup.Kill(p.cmd.Process) } // under "go run", a child does the work
	stdin, errIn := p.cmd.StdinPipe()
	stdout, errOut := p.cmd.StdoutPipe()
	err := errors.Join(errIn, errOut)
	if err == nil {
		err = procgroup.Start(p.cmd, procgroup.KillOnParentExit)
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("cannot start %q: %w\nGive the whole command, without quotes, as in: tomcast lab grade -- python3 process.py", command[0], err)
	}
	p.stdin = stdin
	p.stdout = bufio.NewScanner(stdout)
	p.stdout.Buffer(nil, maxLineBytes)
	return p, nil
}

// stop ends the program, and whatever it started. It may be called again.
func (p *program) stop() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Cancel() // here, since Wait would skip it for a program that has exited
		_ = p.cmd.Wait()   // the status is in ProcessState
	}
	p.kill()
}

// exchange sends one line and reads the reply. After a failure the program is stopped.
func (p *program) exchange(req request, groupSize int) (reply, *Failure) {
	p.seq++
	req.Seq = p.seq
	input, _ := json.Marshal(req) // Message, the only raw field, was validated on receipt
	timeout := p.options.Timeout
	if p.seq == 1 {
		timeout *= startupTimeoutFactor
		if remaining := timeout - p.options.Timeout; p.options.OnSlowStart != nil {
			defer time.AfterFunc(p.options.Timeout, func() { p.options.OnSlowStart(remaining) }).Stop()
		}
	}
	scanned := make(chan bool, 1)
	go func() {
		_, _ = p.stdin.Write(append(input, '\n')) // the read below detects a program that has exited
		scanned <- p.stdout.Scan()
	}()
	fail := func(check Check, problem, hint string) (reply, *Failure) {
		p.stop()
		return reply{}, &Failure{Check: check, Problem: problem, Hint: hint, Input: sanitizeText(string(input), 400), Stderr: p.stderr.lines()}
	}

	select {
	case <-time.After(timeout):
		return fail(Hang, fmt.Sprintf("gave no reply within %v.", timeout),
			"Answer every line with one line, even with nothing to send, and flush standard output after it.")
	case ok := <-scanned:
		if errors.Is(p.stdout.Err(), bufio.ErrTooLong) {
			return fail(Protocol, fmt.Sprintf("wrote a line of more than %d KiB.", maxLineBytes>>10), "")
		} else if !ok {
			defer time.AfterFunc(time.Second, p.kill).Stop() // grace period to flush standard error
			_ = p.cmd.Wait()
			_ = p.cmd.Cancel()
			hint := "It must keep running until its standard input closes."
			if !p.cmd.ProcessState.Success() && p.stderr.lines() != nil {
				hint = "Its standard error should say why."
			}
			return fail(Crash, fmt.Sprintf("ended without replying (%v).", p.cmd.ProcessState), hint)
		}
	}
	line := bytes.TrimPrefix(p.stdout.Bytes(), []byte("\ufeff"))
	r, err := parseReply(line, req, groupSize)
	if err != nil {
		_, failure := fail(Protocol, fmt.Sprintf("wrote a line that is not a valid reply: %v.", err), "")
		failure.Output = sanitizeText(string(line), 400)
		return r, failure
	}
	return r, nil
}

// tailBuffer keeps the last 4 KiB written to it.
type tailBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (t *tailBuffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-4096):]
	return len(p), nil
}

func (t *tailBuffer) lines() (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(string(t.data)) {
		lines = append(lines, sanitizeText(strings.TrimRight(line, "\r\n"), 200))
	}
	return lines
}

// sanitizeText truncates a student's text to limit characters and replaces control
// characters, so that it is safe to print on a terminal.
func sanitizeText(text string, limit int) string {
	return strings.Map(func(c rune) rune {
		switch {
		case unicode.IsSpace(c):
			return ' '
		case !unicode.IsPrint(c):
			return unicode.ReplacementChar
		}
		return c
	}, fmt.Sprintf("%.*s", limit, text))
}
