//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
	"github.com/tomcast/tomcast/tomcast"
)

func TestSendAndTail_FailOverWhenNodeIsKilled(t *testing.T) {
	const lines = 100_000
	c := proccluster.New(t, "node").StartAll()
	subscriber := c.Command("tail", "--follow")
	stream, err := subscriber.StdoutPipe()
	c.RequireNoError(err)
	c.RequireNoError(subscriber.Start())

	var report bytes.Buffer
	sender := c.Command("send", "--json")
	sender.Stdout = &report
	sender.Stderr = &report
	input, err := sender.StdinPipe()
	c.RequireNoError(err)
	c.RequireNoError(sender.Start())
	write := func(from, to int) {
		_, err := io.WriteString(input, proccluster.NumberedLines(from, to))
		c.RequireNoError(err)
	}
	reader := bufio.NewScanner(stream)
	requireLines := func(from, to int) {
		for i := from; i <= to; i++ {
			if !reader.Scan() || reader.Text() != fmt.Sprint("line ", i) {
				t.Fatalf("the subscriber's line %d is %q", i, reader.Text())
			}
		}
	}

	// Both clients are at node 1. With node 3 frozen, the next batch is still
	// undelivered when node 1 is killed, so its outcome is unknown to the sender.
	write(1, lines/2)
	requireLines(1, lines/2)
	c.RequireNoError(c.Process(3).Signal(syscall.SIGSTOP))
	write(lines/2+1, lines/2+1000)
	c.WaitUntil("node 2 has the batch", func() bool {
		s := c.Status(2)
		return s.HoldBack > 0 || s.Index > lines/2
	})
	c.Stop(1, syscall.SIGKILL)
	c.RequireNoError(c.Process(3).Signal(syscall.SIGCONT))
	write(lines/2+1001, lines)
	c.RequireNoError(input.Close())
	if err := sender.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &report)
	}
	c.RequireContains(report.String(), `"count": 100000`, `"last": 100000`)
	requireLines(lines/2+1, lines)
	c.RequireNoError(subscriber.Process.Signal(syscall.SIGTERM))
	c.RequireNoError(subscriber.Wait())

	c.Start(1)
	for id := 1; id <= 3; id++ {
		c.RequireMessages(id, proccluster.NumberedLines(1, lines))
	}
}

func postMessage(c *proccluster.Cluster, id int, key, body string) (status int, responseBody string) {
	request, err := http.NewRequest("POST", "http://"+c.HTTP[id]+"/v1/messages", strings.NewReader(body))
	testutil.RequireNoError(c, err)
	request.Header.Set("Idempotency-Key", key)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	testutil.RequireNoError(c, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testutil.RequireNoError(c, err)
	return response.StatusCode, string(text)
}

func TestOperations_RepairGroupAsStatusAdvises(t *testing.T) {
	c := proccluster.New(t, "node", "--failure-timeout", "5s") // so that CPU load causes no view change
	c.Start(1)
	c.WaitUntil("node 1 responds", func() bool { return c.Status(1).ID == 1 })
	c.RequireContains(c.Run("status"), "WAITING", "nodes 2, 3", "bootstrapping", "start them")
	c.Start(2, 3)
	c.WaitHealthy(1, 2, 3)
	c.RequireContains(c.Run("status"), "survives 1 more failure", "Voters   nodes 1, 2, 3")

	_, first := postMessage(c, 1, "k", "line 1")
	if status, retry := postMessage(c, 2, "k", "line 1"); status != 200 || retry != first {
		t.Fatalf("the first response was %s, but the retry's was %d %s", first, status, retry)
	}
	c.RunWithInput("\uFEFFline 2\r\nline 3", 0, "send")
	c.RequireContains(c.Run("backup", "saved"), "up to index 3")
	c.RequireContains(c.RunExpectingExit(1, "backup", "saved"), "already exists")
	c.RequireContains(c.RunExpectingExit(1, "backup", "nowhere/saved"), "cannot write nowhere/saved")
	c.RequireContains(c.RunExpectingExit(1, "recover", "--dir", "data/1", "--dry-run"), "stop that node first")
	c.RequireContains(c.RunExpectingExit(2, "send", "two", "words"), "needs quotes")
	c.Run("send", "line 4", "--key", "four")
	c.Run("send", "line 4", "--key", "four")
	c.RequireContains(c.RunExpectingExit(1, "send", "other", "--key", "four"), "different payload", "not sent")
	for line := range strings.Lines(c.ReadLog(1)) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "line 1") {
			t.Fatalf("log line %q is not JSON or contains a payload", line)
		}
	}

	// A disk is replaced.
	c.Stop(3, syscall.SIGTERM)
	c.WaitUntil("the view shrinks", func() bool { return len(c.Status(1).View.Members) == 2 })
	c.RequireContains(c.Run("status"), "STOPS if one more", "unreachable")
	c.RequireNoError(os.RemoveAll(filepath.Join(c.Directory, "data/3")))
	c.Start(3)
	c.WaitHealthy(3)
	c.RequireMessages(3, proccluster.NumberedLines(1, 4))

	// A majority is lost.
	c.Stop(2, syscall.SIGKILL)
	c.Stop(3, syscall.SIGKILL)
	c.WaitUntil("node 1 detects both failures", func() bool {
		s := c.Status(1)
		return !s.Ready && len(s.Waiting.For) == 2
	})
	c.RequireContains(c.Run("status"), "WAITING", "nodes 2, 3", "majority", "recover")
	status, responseBody := postMessage(c, 1, "late", "x")
	c.RequireContains(fmt.Sprint(status, responseBody), "503", `"code":"no_view"`, `"outcome":"not_sent"`)
	c.RequireContains(c.RunWithInput("x\n", 1, "send", "--timeout", "1ms"), "not sent", "majority")
	c.RequireMessages(1, proccluster.NumberedLines(1, 4), "--stale")
	c.RequireContains(c.RunExpectingExit(1, "recover", "--dir", "data/1", "--yes"), "data/1")
	c.Stop(1, syscall.SIGTERM)
	c.RequireContains(c.RunWithInput("no\n", 1, "recover", "--dir", "data/1"), "index 4", "LOST", "nothing was changed")
	c.RequireContains(c.RunWithInput("yes\n", 0, "recover", "--dir", "data/1"), "only voter")
	c.Start(1)
	c.Run("send", "line 5")
	c.RequireMessages(1, proccluster.NumberedLines(1, 5))

	// Everything is lost.
	c.Stop(1, syscall.SIGTERM)
	c.RequireNoError(os.RemoveAll(filepath.Join(c.Directory, "data")))
	c.RequireContains(c.Run("restore", "saved", "--dir", "data/2", "--id", "2"), "index 3", "no vote")
	c.Run("recover", "--dir", "data/2", "--yes")
	c.StartAll()
	c.RequireMessages(1, proccluster.NumberedLines(1, 3))
	c.RequireContains(c.RunExpectingExit(1, "tail", "--follow", "--after", "4"), "lost", "index 3")

	// A directory comes back from a disk image.
	c.Stop(1, syscall.SIGTERM)
	c.RequireContains(c.Run("restore", "--copied", "--dir", "data/1"), "no vote")
	c.Start(1)
	c.WaitHealthy(1, 2, 3)

	c.RequireContains(c.Run("member", "remove", "3"), "no longer a voter")
	if code := c.WaitForExit(3); code != 4 {
		t.Errorf("the removed node's exit code is %d, expected 4", code)
	}
	c.RequireContains(c.RunExpectingExit(1, "member", "remove", "3"), "not among the voters")
	var nodes []tomcast.NodeStatus
	c.RequireNoError(json.Unmarshal([]byte(c.Run("member", "--json")), &nodes))
	if !nodes[0].Voter || !nodes[1].Voter || nodes[2].Voter {
		t.Errorf("the nodes are %+v", nodes)
	}
}

func TestRecover_LiveSurvivor(t *testing.T) {
	c := proccluster.New(t, "node").StartAll()
	c.Run("send", "line 1")
	c.Stop(2, syscall.SIGKILL)
	c.Stop(3, syscall.SIGKILL)
	c.WaitUntil("node 1 detects both failures", func() bool {
		s := c.Status(1)
		return !s.Ready && len(s.Waiting.For) == 2 && !s.Nodes[1].Connected && !s.Nodes[2].Connected
	})
	c.RequireContains(c.RunExpectingExit(2, "recover", "--live", "--yes"), "the one node")
	c.Run("recover", "--live", "--yes", "--server", c.HTTP[1])
	c.Run("send", "line 2")
	c.RequireMessages(1, proccluster.NumberedLines(1, 2))
}

func TestKeygen_CredentialsSecureTheAPI(t *testing.T) {
	c := proccluster.New(t, "node", "--secret-file", "keys/node/secret", "--token-file", "keys/node/token")
	c.Run("keygen")
	c.Run("keygen", "other")
	c.RequireContains(c.RunExpectingExit(1, "keygen"), "already exists")
	envWithoutCredentials := c.Env
	c.Env = append(c.Env, "TOMCAST_CA_FILE=keys/client/ca.crt", "TOMCAST_TOKEN_FILE=keys/client/token")
	c.StartAll()
	c.Run("send", "\x1b[2Jhello\n")
	if actual := c.Run("tail", "--indexes"); actual != "1\t\\x1b[2Jhello\\x0a\n" {
		t.Errorf("tail printed %q", actual)
	}
	c.RequireContains(c.Run("tail", "--raw"), "\x1b[2Jhello\n")
	c.RequireContains(c.RunExpectingExit(1, "tail", "--token-file", "other/client/token"), "token is missing or wrong")
	c.RequireContains(c.RunExpectingExit(1, "tail", "--ca-file", "other/client/ca.crt"), "ca.crt")
	c.Env = envWithoutCredentials
	c.RequireContains(c.RunExpectingExit(2, "status"), "uses TLS")

	if curl, err := exec.LookPath("curl"); err == nil {
		cmd := exec.Command(curl, "-sS", "--cacert", "keys/client/ca.crt", "-H", "@keys/client/header", "https://"+c.HTTP[1]+"/v1/messages")
		cmd.Dir = c.Directory
		cmd.Env = envWithoutCredentials
		out, _ := cmd.CombinedOutput()
		c.RequireContains(string(out), `{"index":1,`)
	}
}

func TestUsage_ErrorsExitWithCode2AndAdvice(t *testing.T) {
	c := proccluster.New(t)
	for args, expected := range map[string]string{
		"node --dir d":                      "give --id",
		"node --id 1":                       "--in-memory",
		"node --id 1 --dir d --http :0":     "keygen",
		"node --id 1 --dir d --listen :0":   "--secret-file",
		"node --id 1 --dir d --retain 10":   "500MB",
		"node --id 1 --dir d --secret hush": "unknown flag",
		"send --key k":                      "one message",
		"status --server 8001":              "host:port",
		"restore --dir d":                   "backup file",
		"recover":                           "--dir",
		"bank deposit alice 1.000":          "thousands",
		"bank interest alice 1":             "percent sign",
	} {
		c.RequireContains(c.RunExpectingExit(2, strings.Fields(args)...), expected)
	}
	c.RequireContains(c.RunExpectingExit(1, "status"), c.HTTP[1], c.HTTP[3], "refused")
	c.RequireContains(c.Run("version", "--json"), `"version"`)
}

func TestBank_CommandsSurviveNodeFailure(t *testing.T) {
	c := proccluster.New(t, "bank", "serve").StartAll()
	runAt := func(id, exitCode int, command string, substrings ...string) {
		t.Helper()
		c.RequireContains(c.RunExpectingExit(exitCode, strings.Fields("bank "+command+" --server "+c.HTTP[id])...), substrings...)
	}
	runAt(1, 0, "open alice 1,000", "$1,000.00")
	runAt(2, 0, "open bob", "$0.00")
	runAt(2, 0, "deposit alice 100 --key pay", "Deposited $100.00", "$1,100.00")
	runAt(3, 0, "interest alice 1%", "1% interest, $11.00", "$1,111.00")
	runAt(1, 0, "deposit alice 100 --key pay", "Deposited $100.00", "$1,100.00")
	c.Stop(1, syscall.SIGKILL)
	c.RequireContains(c.Run("bank", "transfer", "alice", "bob", "250.50"), "Transferred $250.50", "$860.50")
	runAt(3, 1, "withdraw bob 500", "does not cover")
	runAt(3, 0, "withdraw bob 50 --json", `"balance": "200.50"`)
	c.Start(1)
	runAt(1, 0, "balance", "alice  $860.50", "bob    $200.50")
	runAt(1, 0, "history alice", "transfer to bob", "-$250.50")
	runAt(1, 1, "history carol", "no account")
	c.Stop(2, syscall.SIGKILL)
	c.Stop(3, syscall.SIGKILL)
	runAt(1, 1, "balance alice --timeout 1ms", "not in a working view")
	runAt(1, 0, "balance alice --stale", "$860.50")
}
