//go:build unix

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
	"github.com/tomcast/tomcast/tomcast"
)

// newFullPipe returns a pipe whose buffer is full.
func newFullPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { _ = errors.Join(reader.Close(), writer.Close()) })
	raw, err := writer.SyscallConn()
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, raw.Write(func(fd uintptr) bool {
		for range 16 << 20 { // the descriptor is non-blocking until a child process gets it
			if _, err = syscall.Write(int(fd), []byte{'\n'}); err != nil {
				break
			}
		}
		return true
	}))
	testutil.RequireErrorIs(t, err, syscall.EAGAIN)
	return reader, writer
}

func TestNode_IgnoresStateOfStandardError(t *testing.T) {
	for _, state := range []string{"full", "closed"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			c := proccluster.New(t, "node")
			reader, writer := newFullPipe(t)
			if state == "closed" {
				c.RequireNoError(reader.Close())
			}
			cmd := c.NodeCommand(1)
			cmd.Stderr = writer
			c.StartCommand(1, cmd)
			c.Start(2, 3)
			c.WaitHealthy(1, 2, 3)
			c.Stop(3, syscall.SIGTERM)
			c.Run("send", "needs node 1", "--server", c.HTTP[2])

			// It also exits when it has an error to print.
			c.Start(3)
			c.WaitHealthy(1, 2, 3)
			c.Run("member", "remove", "1", "--server", c.HTTP[2])
			c.AssertEqual("the exit code of a removed node", c.WaitForExit(1), 4)
		})
	}
}

func TestNode_PortInUseIsNotUsageError(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.RequireNoError(err)
	defer listener.Close()
	// A supervisor does not restart a node after exit code 2, and the port may soon be free.
	output := c.RunExpectingExit(1, "node", "--id", "1", "--in-memory", "--http", c.HTTP[1], "--listen", listener.Addr().String())
	c.AssertContains(output, "--listen")
}

func TestNode_CertificateHasOwnNamesWithoutSNI(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node", "--secret-file", "keys/node/secret", "--token-file", "keys/node/token")
	c.Run("keygen")
	_, port, _ := net.SplitHostPort(testutil.ReserveAddress(t))
	c.Env = append(c.Env, "TOMCAST_PEERS=1=beta.invalid:"+port, "TOMCAST_LISTEN=127.0.0.1:"+port)
	c.Start(1)
	authority, err := os.ReadFile(filepath.Join(c.Directory, "keys/client/ca.crt"))
	c.RequireNoError(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)

	var conn *tls.Conn
	c.WaitUntil("the node serves TLS", func() bool {
		conn, err = tls.Dial("tcp", c.HTTP[1], &tls.Config{RootCAs: roots}) // an IP address is not sent as SNI
		return err == nil
	})
	defer conn.Close()
	hostname, err := os.Hostname()
	c.RequireNoError(err)
	for _, name := range []string{"beta.invalid", "localhost", hostname} {
		c.AssertNoError(conn.VerifyHostname(name))
	}
}

func TestCommands_ArgumentsArriveByteForByte(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node").StartAll()
	c.Env = append(c.Env, "TOMCAST_TIMEOUT=5", "TOMCAST_CA_FILE=")
	timeout := "--timeout=" + testutil.WaitTimeout.String()
	c.Run("send", "caf\xe9", timeout)
	expected := "caf\xe9\n"
	for _, key := range []string{"k\xe8", "k\xe9"} { // each is a key of its own, or is rejected
		if _, _, exitCode := c.TryRun(nil, "send", "keyed", "--key", key, timeout); exitCode == 0 {
			expected += "keyed\n"
		}
	}
	c.AssertEqual("the log", c.Run("tail", "--raw", timeout), expected)
	c.AssertEqual("the child's argument", c.Run("lock", "job", timeout, "--", "printf", "%s", "caf\xe9"), "caf\xe9")
	if _, _, exitCode := c.TryRun(nil, "lock", "caf\xe9", timeout, "--", "true"); exitCode == 0 {
		t.Error("a lock name that JSON cannot carry was accepted")
	}
	c.RunExpectingExit(2, "bank", "open", "caf\xe9", timeout)
	c.AssertContains(c.RunExpectingExit(1, "member", "remove", "010", timeout), "10")
}

func TestRecoverLive_CountsMessages(t *testing.T) {
	t.Parallel()
	// With this timeout the view outlasts the two paused members, so node 1 queues the batch.
	c := proccluster.New(t, "node", "--failure-timeout", "1m").StartAll()
	for _, id := range []int{2, 3} {
		c.RequireNoError(c.Process(id).Signal(syscall.SIGSTOP))
		var status syscall.WaitStatus
		_, err := syscall.Wait4(c.Process(id).Pid, &status, syscall.WUNTRACED, nil)
		c.RequireNoError(err)
	}
	conn, err := net.Dial("tcp", c.HTTP[1])
	c.RequireNoError(err)
	defer conn.Close()
	body := proccluster.NumberedLines(1, 7)
	_, err = fmt.Fprintf(conn, "POST /v1/batches HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	c.RequireNoError(err)
	c.WaitUntil("the batch is queued", func() bool { return c.Status(1).HoldBack == 1 })
	c.Stop(2, os.Kill)
	c.Stop(3, os.Kill)
	c.WaitUntil("node 1 has no view", func() bool { return !c.Status(1).Ready })

	var stored tomcast.Stored
	c.RequireNoError(json.Unmarshal([]byte(c.Run("recover", "--live", "--dry-run", "--json", "--server", c.HTTP[1])), &stored))
	c.AssertEqual("the number of undelivered messages", stored.Undelivered, 7)
}

// This follows "Replacing every machine" in docs/operations.md.
func TestOperations_ReplaceEveryMachine(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node")
	var peers []string
	for id := 1; id <= 6; id++ {
		c.HTTP[id] = testutil.ReserveAddress(t)
		peers = append(peers, fmt.Sprintf("%d=%s", id, testutil.ReserveAddress(t)))
	}
	setPeers := func(peers []string) { c.Env = append(c.Env, "TOMCAST_PEERS="+strings.Join(peers, ",")) }
	restart := func(ids ...int) {
		for _, id := range ids {
			c.Stop(id, syscall.SIGTERM)
			c.Start(id)
			c.WaitHealthy(id)
		}
	}
	setPeers(peers[:3])
	c.StartAll()
	c.Run("send", "line 1", "--server", c.HTTP[1])

	setPeers(peers)
	restart(1, 2, 3)
	for oldID := 1; oldID <= 3; oldID++ {
		newID := oldID + 3
		c.Start(newID)
		c.WaitHealthy(newID)
		c.Run("member", "remove", fmt.Sprint(oldID), "--server", c.HTTP[newID])
		c.AssertEqual("the exit code of a removed node", c.WaitForExit(oldID), 4)
		c.WaitHealthy(newID)
	}
	setPeers(peers[3:])
	restart(4, 5, 6)

	c.Run("send", "line 2", "--server", c.HTTP[6])
	c.RequireMessages(4, proccluster.NumberedLines(1, 2))
	c.AssertEqual("the voters", c.Status(4).View.Voters, "[4 5 6]")
}
