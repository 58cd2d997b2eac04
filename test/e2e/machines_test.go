//go:build linux && netns

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// lan is machines on a switch. Each has its own network, host name and name
// service, and one shell that lasts for the test. None can reach anything else.
type lan struct {
	t        *testing.T
	dir      string
	bridge   *machine
	machines map[string]*machine
}

type machine struct {
	t         *testing.T
	name, dir string
	shell     *exec.Cmd
	input     io.Writer
	output    *bufio.Scanner
}

func newLAN(t *testing.T, names ...string) *lan {
	l := &lan{t: t, dir: t.TempDir(), machines: map[string]*machine{}}
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(l.dir, "nsswitch.conf"), []byte("hosts: files\n"), 0o644))
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(l.dir, "hosts"), []byte("127.0.0.1 localhost\n"), 0o644))
	l.bridge = l.startMachine("switch")
	l.bridge.run("ip link add br0 type bridge; ip link set br0 up")
	for i, name := range names {
		m := l.startMachine(name)
		l.bridge.run(fmt.Sprintf("ip link add %[1]s type veth peer name eth0 netns %d; ip link set %[1]s master br0 up", name, m.shell.Process.Pid))
		m.run(fmt.Sprintf("ip addr add %s/24 dev eth0; ip link set eth0 up", formatLANAddress(i+1)))
		l.machines[name] = m
	}
	return l
}

func formatLANAddress(n int) string { return fmt.Sprint("192.0.2.", n) }

func (l *lan) startMachine(name string) *machine {
	m := &machine{t: l.t, name: name, dir: filepath.Join(l.dir, name), shell: exec.Command("bash")}
	testutil.RequireNoError(l.t, os.Mkdir(m.dir, 0o700))
	m.shell.Dir = m.dir
	m.shell.Env = append(proccluster.CleanEnv(), "PATH="+filepath.Dir(proccluster.Binary(l.t))+":"+os.Getenv("PATH"))
	m.shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS}
	var err error
	m.input, err = m.shell.StdinPipe()
	testutil.RequireNoError(l.t, err)
	output, err := m.shell.StdoutPipe()
	testutil.RequireNoError(l.t, err)
	m.shell.Stderr = m.shell.Stdout
	m.output = bufio.NewScanner(output)
	testutil.RequireNoError(l.t, m.shell.Start())
	l.t.Cleanup(func() {
		m.powerOff()
		_ = m.shell.Wait()
		if log, err := os.ReadFile(filepath.Join(m.dir, "tomcast.log")); err == nil && l.t.Failed() {
			l.t.Logf("%s:\n%s", name, log)
		}
	})
	m.run("set -o pipefail; trap 'echo " + failedMarker + "' ERR")
	m.run("hostname " + name + "; ip link set lo up; mount --bind ../hosts /etc/hosts; mount --bind ../nsswitch.conf /etc/nsswitch.conf")
	return m
}

func (m *machine) powerOff() { _ = syscall.Kill(-m.shell.Process.Pid, syscall.SIGKILL) }

// setHosts replaces every machine's /etc/hosts.
func (l *lan) setHosts(addresses map[string]int) {
	hosts := "127.0.0.1 localhost\n"
	for name, n := range addresses {
		hosts += formatLANAddress(n) + " " + name + "\n"
	}
	testutil.RequireNoError(l.t, os.WriteFile(filepath.Join(l.dir, "hosts"), []byte(hosts), 0o644))
}

func (l *lan) copy(from *machine, path string, to ...string) {
	for _, name := range to {
		from.run(fmt.Sprintf("cp -r --parents %s ../%s", path, name))
	}
}

const failedMarker, finishedMarker = "@failed", "@finished"

// tryRun runs commands, answering yes to any question, and reports whether all succeeded.
func (m *machine) tryRun(script string) (output string, ok bool) {
	m.t.Helper()
	defer time.AfterFunc(testutil.WaitTimeout, m.powerOff).Stop()
	fmt.Fprintf(m.input, "{\n%s\n} <<< yes; echo %s\n", script, finishedMarker)
	for m.output.Scan() {
		line, last := strings.CutSuffix(m.output.Text(), finishedMarker)
		output += line
		if last {
			return output, !strings.Contains(output, failedMarker)
		}
		output += "\n"
	}
	m.t.Fatalf("%s hung or died in:\n%s\n%s", m.name, script, output)
	return "", false
}

func (m *machine) run(script string) string {
	m.t.Helper()
	output, ok := m.tryRun(script)
	if !ok {
		m.t.Fatalf("on %s:\n%s\n%s", m.name, script, output)
	}
	return output
}

func (m *machine) waitForOutput(script string, substrings ...string) {
	m.t.Helper()
	testutil.WaitUntil(m.t, fmt.Sprintf("%s on %s prints %q", script, m.name, substrings), func() bool {
		output, _ := m.tryRun(script)
		for _, expected := range substrings {
			if !strings.Contains(output, expected) {
				return false
			}
		}
		return true
	})
}
