//go:build unix

package lockrun

import (
	"bufio"
	"errors"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
	"github.com/tomcast/tomcast/transport"
)

const (
	serverVariable = "LOCKRUN_TEST_SERVER"
	lockName       = "x"
	// testTimeout is below the 60 s for which the scripts sleep, and below a one-minute
	// TTL, so that neither ends a wait.
	testTimeout = 45 * time.Second
)

// TestMain runs the test binary as "tomcast lock" if serverVariable is set.
func TestMain(m *testing.M) {
	server := os.Getenv(serverVariable)
	if server == "" {
		os.Exit(m.Run())
	}
	var job Job
	parser := kong.Parse(&job)
	locks, err := remote.Dial(remote.Config{Servers: []string{server}})
	parser.FatalIfErrorf(err)
	err = job.Run(locks.Client)
	locks.Close()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		os.Exit(exit.Code)
	}
	parser.FatalIfErrorf(err)
}

// testServer is a one-node lock service on loopback.
type testServer struct {
	testutil.Checker
	locks *lock.Node
	url   string
}

func newTestServer(t *testing.T) testServer {
	t.Parallel()
	s := testServer{TB: t}
	var err error
	s.locks, err = lock.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()})
	s.RequireNoError(err)
	server := httptest.NewServer(remote.Handler(s.locks.Node(), s.locks.Service, admin.Options{}))
	t.Cleanup(server.Close)
	t.Cleanup(func() { s.locks.Close() })
	s.url = server.URL
	return s
}

func (s testServer) assertLockFree() {
	s.Helper()
	if info := s.locks.Info(lockName); info != (lock.Info{}) {
		s.Fatalf("the lock is %+v, expected free", info)
	}
}

func (s testServer) newCommand(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ContextWithTimeout(time.Minute), os.Args[0], append([]string{lockName}, args...)...)
	cmd.Env = append(os.Environ(), serverVariable+"="+s.url, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// testProcess is a running "tomcast lock".
type testProcess struct {
	testServer
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
}

func (s testServer) startCommand(cmd *exec.Cmd) testProcess {
	s.Helper()
	input, err := cmd.StdinPipe()
	s.RequireNoError(err)
	output, err := cmd.StdoutPipe()
	s.RequireNoError(err)
	s.RequireNoError(output.(*os.File).SetReadDeadline(time.Now().Add(testTimeout)))
	s.RequireNoError(cmd.Start())
	s.Cleanup(func() { input.Close() })
	return testProcess{s, cmd, input, bufio.NewReader(output)}
}

func (s testServer) startLock(args ...string) testProcess {
	s.Helper()
	return s.startCommand(s.newCommand(args...))
}

// startScript returns once the shell script has printed "started".
func (s testServer) startScript(ttl, script string) testProcess {
	s.Helper()
	p := s.startLock("--ttl", ttl, "--", "sh", "-c", script)
	p.assertLine("started")
	return p
}

func (p testProcess) readLine() string {
	p.Helper()
	line, err := p.output.ReadString('\n')
	p.RequireNoError(err)
	return strings.TrimSuffix(line, "\n")
}

func (p testProcess) assertLine(expected string) {
	p.Helper()
	line := p.readLine()
	if line != expected {
		p.Fatalf("read %q, expected %q", line, expected)
	}
}

// readRemainingOutput returns when every process that inherited the output has exited.
func (p testProcess) readRemainingOutput() string {
	p.Helper()
	output, err := io.ReadAll(p.output)
	p.RequireNoError(err)
	return string(output)
}

func (p testProcess) assertExit(expectedCode int, expectedOutput string) {
	p.Helper()
	output := p.readRemainingOutput()
	_ = p.cmd.Wait()
	if code := p.cmd.ProcessState.ExitCode(); code != expectedCode || output != expectedOutput {
		p.Fatalf("%q: exit code %d and output %q, expected %d and %q", p.cmd.Args[1:], code, output, expectedCode, expectedOutput)
	}
}
