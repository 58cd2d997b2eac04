//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// nginxConfig has nginx's defaults, apart from keeping its files in its own directory.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off; gzip on;
	client_body_temp_path body; proxy_temp_path proxy;
	fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	%s
}`

// startNginx serves a location block on a loopback address, which it returns.
func startNginx(c *proccluster.Cluster, location string) string {
	c.Helper()
	address := testutil.ReserveAddress(c)
	startNginxWithServers(c, address, fmt.Sprintf("server { listen %s; %s }", address, location))
	return address
}

// startNginxWithServers runs the contents of an http block, which must listen on address.
func startNginxWithServers(c *proccluster.Cluster, address, servers string) {
	c.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil {
		c.Skip("nginx is not installed; .ci/run installs it")
	}
	directory := c.TempDir()
	configPath := filepath.Join(directory, "nginx.conf")
	c.RequireNoError(os.WriteFile(configPath, fmt.Appendf(nil, nginxConfig, servers), 0o600))
	cmd := exec.CommandContext(c.Context(), program, "-p", directory, "-c", configPath, "-e", "stderr")
	cmd.Stderr = c.Output()
	c.RequireNoError(cmd.Start())
	c.Cleanup(func() { _ = cmd.Wait() }) // it is killed when the test's context ends
	c.WaitUntil("nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func startDefaultProxy(c *proccluster.Cluster, id int) string {
	return startNginx(c, "location / { proxy_pass http://"+c.HTTP[id]+"; }")
}

// backgroundCommand is a running command whose output the test reads at its own pace.
type backgroundCommand struct {
	*exec.Cmd
	cluster        *proccluster.Cluster
	stdout, stderr *bufio.Reader
}

func startInBackground(c *proccluster.Cluster, args ...string) *backgroundCommand {
	c.Helper()
	cmd := c.Command(args...)
	stdout, err := cmd.StdoutPipe()
	c.RequireNoError(err)
	stderr, err := cmd.StderrPipe()
	c.RequireNoError(err)
	c.RequireNoError(cmd.Start())
	killAfterTimeout(c, cmd.Process)
	return &backgroundCommand{Cmd: cmd, cluster: c, stdout: bufio.NewReader(stdout), stderr: bufio.NewReader(stderr)}
}

func (b *backgroundCommand) requireLine(expected string) {
	b.cluster.Helper()
	line, err := b.stdout.ReadString('\n')
	if line != expected {
		b.cluster.Fatalf("the next line is %.80q (%v), expected %.80q", line, err, expected)
	}
}

// waitForExit returns the output that has not been read yet.
func (b *backgroundCommand) waitForExit() (stdout, stderr string, exitCode int) {
	stdoutBytes, _ := io.ReadAll(b.stdout)
	stderrBytes, _ := io.ReadAll(b.stderr)
	_ = b.Wait() // the exit code is the result
	return string(stdoutBytes), string(stderrBytes), b.ProcessState.ExitCode()
}

// makeWideLines returns count distinct lines of 1,000 bytes.
func makeWideLines(count int) string {
	var text bytes.Buffer
	for number := range count {
		fmt.Fprintf(&text, "%0999d\n", number)
	}
	return text.String()
}

func TestProxy_TailFollowPrintsEachMessage(t *testing.T) {
	c := startSingleNode(t, "node")
	follower := startInBackground(c, "tail", "--follow", "--server", startDefaultProxy(c, 1))
	for _, message := range []string{"first", "second"} {
		c.Run("send", message)
		follower.requireLine(message + "\n")
	}
}

func TestProxy_BackupIsCompleteAndRestores(t *testing.T) {
	c := startSingleNode(t, "node")
	c.RunWithInput(makeWideLines(1000), 0, "send")
	c.RequireContains(c.Run("backup", "saved", "--timeout", "1ms", "--server", startDefaultProxy(c, 1)), "up to index 1000")
	c.RequireContains(c.Run("restore", "saved", "--dir", "restored"), "index 1000")
}

func TestProxy_SendSplitsBatchesAboveTheBodyLimit(t *testing.T) {
	c := startSingleNode(t, "node")
	proxy := startDefaultProxy(c, 1)
	lines := makeWideLines(10_000)
	c.RunWithInput(lines, 0, "send", "--server", proxy)
	c.RequireMessages(1, lines)

	oversized := strings.Repeat("x", 2<<20)
	c.RequireContains(c.RunWithInput(oversized, 1, "send", "--server", proxy), "client_max_body_size", "not sent")
}

func TestProxy_TailDetectsTruncationAndFailsOver(t *testing.T) {
	c := proccluster.New(t, "node").StartAll()
	lines := makeWideLines(30_000) // more than the socket buffers on the way hold
	c.RunWithInput(lines, 0, "send")
	c.WaitHealthy(1, 2, 3)
	firstProxy := startDefaultProxy(c, 1)
	single := startInBackground(c, "tail", "--stale", "--timeout", "1ms", "--server", firstProxy)
	redundant := startInBackground(c, "tail", "--server", firstProxy+","+startDefaultProxy(c, 2))
	single.requireLine(lines[:1000])
	redundant.requireLine(lines[:1000])
	c.Stop(1, syscall.SIGKILL)

	stdout, _, exitCode := single.waitForExit()
	if exitCode != 1 || !strings.HasPrefix(lines[1000:], stdout) {
		t.Errorf("with one server: exit code %d after %d of %d bytes, expected 1 after a prefix", exitCode, len(stdout), len(lines))
	}
	stdout, stderr, exitCode := redundant.waitForExit()
	if exitCode != 0 || stdout != lines[1000:] {
		t.Errorf("with two servers: exit code %d after %d of %d bytes: %s", exitCode, len(stdout), len(lines), stderr)
	}
}

func TestProxy_DocumentedSetupRequiresTheToken(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	testutil.RequireNoError(t, err)
	location := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)[1]

	withToken := proccluster.New(t, "node", "--token-file", "keys/node/token")
	withToken.Run("keygen")
	withToken.Env = append(withToken.Env, "TOMCAST_TOKEN_FILE=keys/client/token")
	startAlone(withToken)
	withoutToken := startSingleNode(t, "node")
	proxyTo := func(c *proccluster.Cluster) string {
		return startNginx(c, strings.Replace(string(location), "127.0.0.1:8001", c.HTTP[1], 1))
	}

	proxy := proxyTo(withToken)
	withToken.RunWithInput(strings.Repeat("x", 10<<20), 0, "send", "--server", proxy)
	withToken.AssertEqual("status without the token", callHTTP(t, "GET", proxy+"/v1/messages", "").StatusCode, 401)
	withoutToken.AssertEqual("status at a node that has no token", callHTTP(t, "GET", proxyTo(withoutToken)+"/v1/messages", "").StatusCode, 403)
}

// By default nginx verifies the upstream's name without sending it as SNI.
func TestProxy_VerifiesTheNodeByItsHostName(t *testing.T) {
	c := proccluster.New(t, "node", "--secret-file", "keys/node/secret", "--token-file", "keys/node/token")
	c.Run("keygen")
	c.Env = append(c.Env, "TOMCAST_TOKEN_FILE=keys/client/token", "TOMCAST_CA_FILE=keys/client/ca.crt")
	startAlone(c)
	hostName, err := os.Hostname()
	c.RequireNoError(err)
	proxy := startNginx(c, fmt.Sprintf("location / { proxy_pass https://%s; proxy_ssl_name %s; proxy_ssl_verify on; proxy_ssl_trusted_certificate %s; }",
		c.HTTP[1], hostName, filepath.Join(c.Directory, "keys/client/ca.crt")))
	c.Run("send", "hello", "--timeout", "1ms", "--server", "http://"+proxy)
}
