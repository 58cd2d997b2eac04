package proccluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// Size is the number of nodes. Their IDs start at 1.
const Size = 3

// Cluster is three node processes and the environment of their clients.
type Cluster struct {
	testutil.Checker
	// Directory is the working directory of every process. Node N stores its data in data/N.
	Directory string
	// Env is the environment of the processes that are started from now on.
	Env []string
	// HTTP has the address of each node's HTTP API.
	HTTP map[int]string

	serveArgs []string
	nodes     map[int]*exec.Cmd
}

// New returns a cluster whose nodes are not started yet. serveArgs is the command
// that runs a node, such as "node" or "bank", "serve", without --id, --dir and --http.
func New(t testing.TB, serveArgs ...string) *Cluster {
	c := &Cluster{
		Checker:   testutil.Checker{TB: t},
		Directory: t.TempDir(),
		HTTP:      map[int]string{},
		serveArgs: serveArgs,
		nodes:     map[int]*exec.Cmd{},
	}
	var peers, servers []string
	for id := 1; id <= Size; id++ {
		c.HTTP[id] = testutil.ReserveAddress(t)
		servers = append(servers, c.HTTP[id])
		peers = append(peers, fmt.Sprintf("%d=%s", id, testutil.ReserveAddress(t)))
	}
	c.Env = append(CleanEnv(),
		"TOMCAST_PEERS="+strings.Join(peers, ","),
		"TOMCAST_SERVER="+strings.Join(servers, ","),
		"TOMCAST_TIMEOUT="+testutil.WaitTimeout.String())
	t.Cleanup(c.cleanUp)
	return c
}

func (c *Cluster) cleanUp() {
	for id := range c.nodes {
		c.Stop(id, os.Kill)
	}
	if c.Failed() {
		for id := 1; id <= Size; id++ {
			c.Logf("log of node %d:\n%s", id, c.ReadLog(id))
		}
	}
}

func (c *Cluster) logPath(id int) string { return filepath.Join(c.Directory, fmt.Sprint(id, ".log")) }

// ReadLog returns the standard error of all runs of a node.
func (c *Cluster) ReadLog(id int) string {
	text, _ := os.ReadFile(c.logPath(id)) // a node that never started has no log
	return string(text)
}

// Command returns a tomcast command in the cluster's directory and environment.
// It is killed when the test ends.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.Context(), Binary(c), args...)
	cmd.Dir = c.Directory
	cmd.Env = c.Env
	return cmd
}

// NodeCommand returns the command that runs a node, for [Cluster.StartCommand].
func (c *Cluster) NodeCommand(id int) *exec.Cmd {
	flags := []string{"--id", fmt.Sprint(id), "--dir", fmt.Sprint("data/", id), "--http", c.HTTP[id]}
	return c.Command(slices.Concat(c.serveArgs, flags)...)
}

// StartCommand starts cmd as a node. Unless cmd.Stderr is set, it goes to the node's log.
func (c *Cluster) StartCommand(id int, cmd *exec.Cmd) {
	c.Helper()
	logFile, err := os.OpenFile(c.logPath(id), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	c.RequireNoError(err)
	if cmd.Stderr == nil {
		cmd.Stderr = logFile
	}
	c.RequireNoError(errors.Join(cmd.Start(), logFile.Close()))
	c.nodes[id] = cmd
}

// Start starts nodes, and does not wait for them.
func (c *Cluster) Start(ids ...int) {
	c.Helper()
	for _, id := range ids {
		c.StartCommand(id, c.NodeCommand(id))
	}
}

// StartAll starts every node, waits until each is healthy, and returns c.
func (c *Cluster) StartAll() *Cluster {
	c.Helper()
	c.Start(1, 2, 3)
	c.WaitHealthy(1, 2, 3)
	return c
}

// WaitHealthy runs `tomcast status --wait` at each of the given nodes.
func (c *Cluster) WaitHealthy(ids ...int) {
	c.Helper()
	for _, id := range ids {
		c.Run("status", "--wait", "--server", c.HTTP[id])
	}
}

// Process returns the process of a started node.
func (c *Cluster) Process(id int) *os.Process { return c.nodes[id].Process }

// Stop sends a signal to a node and waits until it exits.
func (c *Cluster) Stop(id int, signal os.Signal) (exitCode int) {
	_ = c.Process(id).Signal(signal) // it may have exited already
	return c.WaitForExit(id)
}

// WaitForExit waits until a node exits, and kills it after [testutil.WaitTimeout].
func (c *Cluster) WaitForExit(id int) (exitCode int) {
	cmd := c.nodes[id]
	killTimer := time.AfterFunc(testutil.WaitTimeout, func() { _ = cmd.Process.Kill() })
	defer killTimer.Stop()
	_ = cmd.Wait() // the exit code is the result
	delete(c.nodes, id)
	return cmd.ProcessState.ExitCode()
}

// TryRun runs a command to completion, whatever its exit code. stdin may be nil.
func (c *Cluster) TryRun(stdin io.Reader, args ...string) (stdout, stderr string, exitCode int) {
	var stdoutBuffer, stderrBuffer bytes.Buffer
	cmd := c.Command(args...)
	cmd.Stdin = stdin
	cmd.Stdout = &stdoutBuffer
	cmd.Stderr = &stderrBuffer
	_ = cmd.Run() // the exit code is the result
	return stdoutBuffer.String(), stderrBuffer.String(), cmd.ProcessState.ExitCode()
}

// RunWithInput runs a command, ends the test unless it exits with expectedCode,
// and returns its standard output followed by its standard error.
func (c *Cluster) RunWithInput(stdin string, expectedCode int, args ...string) string {
	c.Helper()
	stdout, stderr, exitCode := c.TryRun(strings.NewReader(stdin), args...)
	if exitCode != expectedCode {
		c.Fatalf("tomcast %s: exit code is %d, expected %d\n%.2000s%s", strings.Join(args, " "), exitCode, expectedCode, stdout, stderr)
	}
	return stdout + stderr
}

// RunExpectingExit is [Cluster.RunWithInput] with empty input.
func (c *Cluster) RunExpectingExit(expectedCode int, args ...string) string {
	c.Helper()
	return c.RunWithInput("", expectedCode, args...)
}

// Run is [Cluster.RunWithInput] for a command that has no input and must succeed.
func (c *Cluster) Run(args ...string) string {
	c.Helper()
	return c.RunWithInput("", 0, args...)
}

// Status returns a node's status, or the zero value if it does not respond.
func (c *Cluster) Status(id int) tomcast.Status {
	stdout, _, _ := c.TryRun(nil, "status", "--json", "--server", c.HTTP[id])
	var status tomcast.Status
	_ = json.Unmarshal([]byte(stdout), &status)
	return status
}

// RequireMessages waits until a node has delivered as many messages as expected
// has lines, and ends the test unless `tomcast tail` with tailFlags prints exactly those.
func (c *Cluster) RequireMessages(id int, expected string, tailFlags ...string) {
	c.Helper()
	count := uint64(strings.Count(expected, "\n"))
	c.WaitUntil(fmt.Sprintf("node %d has %d messages", id, count), func() bool { return c.Status(id).Index >= count })
	actual := c.Run(append([]string{"tail", "--server", c.HTTP[id]}, tailFlags...)...)
	if actual != expected {
		suffix := func(text string) string { return text[max(0, len(text)-40):] }
		c.Fatalf("node %d has %d lines ending in %q, expected %d ending in %q", id, strings.Count(actual, "\n"), suffix(actual), count, suffix(expected))
	}
}

// NumberedLines returns "line N\n" for each N from first to last.
func NumberedLines(first, last int) string {
	var text []byte
	for n := first; n <= last; n++ {
		text = fmt.Appendf(text, "line %d\n", n)
	}
	return string(text)
}
