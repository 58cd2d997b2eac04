//go:build unix && operations

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/cli/recovery"
	"github.com/tomcast/tomcast/internal/cli/watch"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// watchedCommand is a running command whose standard output is read by line.
type watchedCommand struct {
	testutil.Checker
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

func startWatched(c *proccluster.Cluster, args ...string) watchedCommand {
	cmd := c.Command(args...)
	stdout, err := cmd.StdoutPipe()
	c.RequireNoError(err)
	cmd.Stderr = os.Stderr
	c.RequireNoError(cmd.Start())
	killTimer := time.AfterFunc(testutil.WaitTimeout, func() { _ = cmd.Process.Kill() })
	c.Cleanup(func() {
		killTimer.Stop()
		_ = cmd.Wait() // the end of the test kills it
	})
	return watchedCommand{c.Checker, cmd, bufio.NewScanner(stdout)}
}

// readUntil returns the submatches of the next line that matches pattern.
func (b watchedCommand) readUntil(pattern string) []string {
	b.Helper()
	for expression := regexp.MustCompile(pattern); b.lines.Scan(); {
		if match := expression.FindStringSubmatch(b.lines.Text()); match != nil {
			return match
		}
	}
	b.Fatalf("the output ended without a line that matches %s", pattern)
	return nil
}

func countFreePorts(firstPort, count int) (freeCount int) {
	for port := firstPort; port < firstPort+count; port++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil && listener.Close() == nil {
			freeCount++
		}
	}
	return freeCount
}

func TestCluster_RestartsNodesAndLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t)
	firstPort := testutil.ReservePorts(t, 6)
	args := []string{"cluster", "--dir=data", fmt.Sprint("--http-port=", firstPort), fmt.Sprint("--peer-port=", firstPort+3)}
	c.Env = append(c.Env, "TOMCAST_OBSERVER=true") // its nodes must ignore this
	cluster := startWatched(c, args...)
	pid, err := strconv.Atoi(cluster.readUntil(`node 2: .* process (\d+)`)[1])
	c.RequireNoError(err)
	c.Env = append(c.Env, cluster.readUntil(`export (.*)`)[1])
	c.AssertContains(c.RunExpectingExit(1, args...), "--http-port")

	c.RequireNoError(syscall.Kill(pid, syscall.SIGKILL))
	c.Run("send", "line 1")
	cluster.readUntil("Node 2 has restarted")
	c.Run("status", "--wait")
	c.RequireNoError(cluster.cmd.Process.Signal(os.Interrupt))
	c.RequireNoError(cluster.cmd.Wait())
	c.AssertEqual("the number of free ports", countFreePorts(firstPort, 6), 6)
	c.AssertContains(c.RunExpectingExit(2, append(args, "--nodes=2")...), "--nodes 3")

	cluster = startWatched(c, args...)
	cluster.readUntil("Ctrl-C")
	c.AssertEqual("the log", c.Run("tail"), "line 1\n")
	c.RequireNoError(cluster.cmd.Process.Kill())
	c.WaitUntil("the orphaned nodes have released their ports and directories", func() bool {
		for id := 1; id <= 3; id++ {
			if _, _, exitCode := c.TryRun(nil, "inspect", fmt.Sprint("data/", id)); exitCode != 0 {
				return false
			}
		}
		return countFreePorts(firstPort, 6) == 6
	})
}

func TestStatusWatch_ShowsRateAndLatency(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node").StartAll()
	watcher := startWatched(c, "status", "--watch", "--interval=20ms", "--json")
	var sawRate, sawLatency bool
	for !sawRate || !sawLatency {
		c.Run("send", "hello", "--server", c.HTTP[3])
		var sample watch.Sample
		for sentAt := time.Now(); sample.Time.Before(sentAt); {
			c.RequireNoError(json.Unmarshal([]byte(watcher.readUntil(".+")[0]), &sample))
			sawRate = sawRate || sample.MessagesPerSecond != nil && *sample.MessagesPerSecond > 0
			sawLatency = sawLatency || sample.P99LatencySeconds > 0
		}
	}
	c.RequireNoError(watcher.cmd.Process.Signal(os.Interrupt))
	c.AssertNoError(watcher.cmd.Wait())
}

func readDirectory(c *proccluster.Cluster, path string) map[string]string {
	entries, err := os.ReadDir(filepath.Join(c.Directory, path))
	c.RequireNoError(err)
	files := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(c.Directory, path, entry.Name()))
		c.RequireNoError(err)
		files[entry.Name()] = string(content)
	}
	return files
}

func TestInspect_VerifiesStreamedBackupAndDirectory(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node").StartAll()
	c.RunWithInput(proccluster.NumberedLines(1, 120_000), 0, "send", "--server", c.HTTP[1]) // more than the client's buffer
	backup, summary, exitCode := c.TryRun(nil, "backup", "-", "--server", c.HTTP[1])
	c.AssertEqual("the exit code", exitCode, 0)
	c.AssertContains(summary, "standard output", "index 120000")
	group := c.Status(1).Group
	c.AssertContains(c.RunExpectingExit(1, "inspect", "data/1"), "stop that node")
	c.Stop(1, syscall.SIGTERM)

	filesBefore := readDirectory(c, "data/1")
	c.RunWithInput(backup, 0, "restore", "-", "--dir", "restored")
	for _, path := range []string{"-", "data/1", "restored"} {
		var inspection recovery.Inspection
		c.RequireNoError(json.Unmarshal([]byte(c.RunWithInput(backup, 0, "inspect", path, "--json")), &inspection))
		c.AssertEqual(path, []any{inspection.ID, inspection.Group, inspection.Index, inspection.Voters}, "[1 "+group+" 120000 [1 2 3]]")
	}
	if !maps.Equal(readDirectory(c, "data/1"), filesBefore) {
		t.Error("inspect changed the directory")
	}

	corrupt := func(content string) string { return strings.Replace(content, "line 777", "line 778", 1) }
	c.AssertContains(c.RunWithInput(corrupt(backup), 1, "inspect", "-"), "checksum")
	c.RunWithInput(backup[:len(backup)-1], 1, "inspect", "-")
	for name, content := range filesBefore {
		c.RequireNoError(os.WriteFile(filepath.Join(c.Directory, "data/1", name), []byte(corrupt(content)), 0o600))
	}
	c.AssertContains(c.RunExpectingExit(1, "inspect", "data/1"), "log-")
	c.RunExpectingExit(2, "inspect", "missing")
}

func TestInspect_ReadsBackupsOfFirstRelease(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t)
	for _, name := range []string{"bank", "bank-no-snapshot", "retained"} {
		backup, err := os.ReadFile("../compat/testdata/1/" + name + "/backup")
		c.RequireNoError(err)
		var inspected, restored recovery.Inspection
		c.RequireNoError(json.Unmarshal([]byte(c.RunWithInput(string(backup), 0, "inspect", "-", "--json")), &inspected))
		c.RequireNoError(json.Unmarshal([]byte(c.RunWithInput(string(backup), 0, "restore", "-", "--json", "--dir", name)), &restored))
		c.AssertEqual("the last index of "+name, inspected.Index, restored.Index)
		c.RunWithInput(string(backup[:len(backup)*2/3]), 1, "inspect", "-")
	}
}

func TestCompletion_CompletesInEachShell(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t)
	c.AssertEqual("the output of --version", c.Run("--version"), c.Run("version"))
	// Each script prints the completions of the line in $LINE.
	for shell, script := range map[string]string{
		"bash": `source <(tomcast completion bash); read -ra COMP_WORDS <<< "$LINE"; [[ $LINE == *' ' ]] && COMP_WORDS+=('')
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tomcast; echo "${COMPREPLY[@]}"`,
		"zsh": `compdef() {}; _files() {}; compadd() { print -- ${(P)2} }; source <(tomcast completion zsh)
			words=("${(@s: :)LINE}"); CURRENT=$#words; _tomcast`,
		"fish": `tomcast completion fish | source; complete -C "$LINE"; true`,
	} {
		if _, err := exec.LookPath(shell); err != nil {
			t.Logf("%s is not installed", shell)
			continue
		}
		for line, expected := range map[string]string{
			"tomcast clu": "cluster", "tomcast member ": "list remove", "tomcast bank serve --non": "--non-voter",
			"tomcast node --log-level w": "warn", "tomcast completion z": "zsh", "tomcast node --dir stat": "", "tomcast lock a -- ls --ser": "",
		} {
			cmd := exec.CommandContext(t.Context(), shell, "-c", script)
			cmd.Dir = t.TempDir()
			cmd.Env = append(c.Env, "LINE="+line, "HOME="+c.Directory, "PATH="+filepath.Dir(proccluster.Binary(t))+":"+os.Getenv("PATH"))
			output, err := cmd.CombinedOutput()
			c.AssertNoError(err)
			c.AssertEqual(shell+"'s completion of "+line, strings.Join(strings.Fields(string(output)), " "), expected)
		}
	}
}
