//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// useOnlyNodeOne makes node 1 a group by itself.
func useOnlyNodeOne(c *proccluster.Cluster) {
	c.Env = append(c.Env, "TOMCAST_PEERS=1="+testutil.ReserveAddress(c), "TOMCAST_SERVER="+c.HTTP[1])
}

func startAlone(c *proccluster.Cluster) {
	useOnlyNodeOne(c)
	c.Start(1)
	c.WaitHealthy(1)
}

func startSingleNode(t testing.TB, serveArgs ...string) *proccluster.Cluster {
	c := proccluster.New(t, serveArgs...)
	startAlone(c)
	return c
}

// killAfterTimeout ends the reads from a process that would otherwise block a failing test.
func killAfterTimeout(t testing.TB, process *os.Process) {
	timer := time.AfterFunc(testutil.WaitTimeout, func() { _ = process.Kill() })
	t.Cleanup(func() { timer.Stop() })
}

type httpResult struct {
	http.Response
	text string
}

var directTransport = &http.Transport{DisableKeepAlives: true}

// callHTTP makes a request to host:port/path. After an error the status is 0. Any goroutine may call it.
func callHTTP(t testing.TB, method, target, body string, headers ...string) httpResult {
	t.Helper()
	result, err := tryHTTP(t, directTransport, method, target, body, headers...)
	testutil.AssertNoError(t, err)
	return result
}

func tryHTTP(t testing.TB, transport *http.Transport, method, target, body string, headers ...string) (httpResult, error) {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+target, strings.NewReader(body))
	if err != nil {
		return httpResult{}, err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := (&http.Client{Transport: transport, Timeout: testutil.WaitTimeout}).Do(request)
	if err != nil {
		return httpResult{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return httpResult{*response, string(text)}, err
}

func TestRead_IncludesEveryConfirmedPost(t *testing.T) {
	c := proccluster.New(t, "node", "--failure-timeout", "30s").StartAll()
	for index := 1; index <= 300; index++ {
		c.RequireContains(callHTTP(t, "POST", c.HTTP[1]+"/v1/messages", "x").text, fmt.Sprintf(`"index":%d,`, index))
		read := callHTTP(t, "GET", fmt.Sprintf("%s/v1/messages?after=%d", c.HTTP[2+index%2], index-1), "")
		c.RequireContains(read.text, fmt.Sprintf(`"index":%d,`, index))
	}
}

func TestPost_UnknownOutcomeIs504WithoutAKeyAnd503WithOne(t *testing.T) {
	for _, route := range []struct{ serve, path, body string }{
		{"node", "/v1/messages", "x"},
		{"bank serve", "/v1/bank/commands", `{"op":"open","account":"alice"}`},
	} {
		t.Run(route.serve, func(t *testing.T) {
			t.Parallel()
			c := proccluster.New(t, append(strings.Fields(route.serve), "--failure-timeout", "30s")...).StartAll()
			for _, id := range []int{2, 3} {
				c.RequireNoError(c.Process(id).Signal(syscall.SIGSTOP))
				_, err := syscall.Wait4(c.Process(id).Pid, nil, syscall.WUNTRACED, nil)
				c.RequireNoError(err)
			}
			var keyed, unkeyed httpResult
			var posts sync.WaitGroup
			posts.Go(func() { keyed = callHTTP(t, "POST", c.HTTP[1]+route.path, route.body, "Idempotency-Key", "k") })
			posts.Go(func() { unkeyed = callHTTP(t, "POST", c.HTTP[1]+route.path, route.body) })
			c.WaitUntil("node 1 has sent both posts", func() bool { return c.Status(1).HoldBack >= 2 })
			c.Stop(2, syscall.SIGKILL)
			c.Stop(3, syscall.SIGKILL)
			posts.Wait()
			c.AssertContains(fmt.Sprint(keyed.StatusCode, keyed.text), "503{", `"outcome":"unknown"`)
			c.AssertContains(fmt.Sprint(unkeyed.StatusCode, unkeyed.text), "504{", `"outcome":"unknown"`)
		})
	}
}

func TestBank_QuotedKeyIsTheSameKeyAndRepeatIsMarked(t *testing.T) {
	c := startSingleNode(t, "bank", "serve")
	c.Run("bank", "open", "alice")
	const deposit = `{"op":"deposit","account":"alice","amount":"20"}`
	first := callHTTP(t, "POST", c.HTTP[1]+"/v1/bank/commands", deposit, "Idempotency-Key", "k1")
	second := callHTTP(t, "POST", c.HTTP[1]+"/v1/bank/commands", deposit, "Idempotency-Key", `"k1"`)
	c.AssertEqual("the second response", second.text, first.text)
	c.AssertEqual("the first Idempotency-Repeat", first.Header.Get("Idempotency-Repeat"), "")
	c.AssertEqual("the second Idempotency-Repeat", second.Header.Get("Idempotency-Repeat"), "true")
	c.AssertContains(c.Run("bank", "balance", "alice"), "$20.00")
}

func TestRoutes_RefuseWhatTheyDoNotImplement(t *testing.T) {
	t.Parallel()
	node := startSingleNode(t, "node")
	bank := startSingleNode(t, "bank", "serve")
	const lease = `{"name":"job","id":"a","ttl":"10s"}`
	for _, route := range []struct{ method, target, body string }{
		{"POST", node.HTTP[1] + "/v1/messages?", "x"},
		{"POST", node.HTTP[1] + "/v1/batches?", "x"},
		{"GET", node.HTTP[1] + "/v1/messages?", ""},
		{"GET", node.HTTP[1] + "/v1/status?", ""},
		{"GET", node.HTTP[1] + "/v1/backup?", ""},
		{"DELETE", node.HTTP[1] + "/v1/members/7?", ""},
		{"POST", node.HTTP[1] + "/v1/recover?", ""},
		{"GET", node.HTTP[1] + "/healthz?", ""},
		{"GET", node.HTTP[1] + "/readyz?", ""},
		{"GET", node.HTTP[1] + "/metrics?", ""},
		{"GET", node.HTTP[1] + "/v1/locks?name=job&", ""},
		{"POST", node.HTTP[1] + "/v1/locks/acquire?", lease},
		{"POST", node.HTTP[1] + "/v1/locks/renew?", lease},
		{"POST", node.HTTP[1] + "/v1/locks/release?", `{"name":"job","id":"a"}`},
		{"POST", bank.HTTP[1] + "/v1/bank/commands?", `{"op":"open","account":"alice"}`},
		{"GET", bank.HTTP[1] + "/v1/bank/accounts?", ""},
	} {
		statuses := []int{
			callHTTP(t, route.method, route.target+"unknown=1", route.body).StatusCode,
			callHTTP(t, route.method, route.target, route.body, "If-Match", `"1"`).StatusCode,
			callHTTP(t, route.method, route.target, route.body, "Content-Encoding", "gzip").StatusCode,
		}
		node.AssertEqual(route.method+" "+route.target, statuses, "[400 400 415]")
	}
	node.AssertEqual("status for stale=yes", callHTTP(t, "GET", bank.HTTP[1]+"/v1/bank/accounts?stale=yes", "").StatusCode, 400)
	node.AssertEqual("the log's index", node.Status(1).Index, 0)
	node.AssertEqual("the bank's index", bank.Status(1).Index, 0)
}

func TestClient_FailsOverPastANodeThatRefusesItsToken(t *testing.T) {
	c := proccluster.New(t, "node")
	c.Env = append(c.Env, "TOMCAST_TOKEN=the-token-before-rotation")
	c.Start(1)
	c.Env = append(c.Env, "TOMCAST_TOKEN=the-token-after-rotation")
	c.Start(2, 3)
	c.WaitHealthy(2, 3)
	c.WaitUntil("node 1 listens", func() bool {
		_, err := tryHTTP(t, directTransport, "GET", c.HTTP[1]+"/healthz", "")
		return err == nil
	})
	c.Run("lock", "job", "--", "true")
	c.Run("send", "hello")
	c.AssertEqual("the log", c.Run("tail"), "hello\n")
	c.Run("backup", "saved")
	c.AssertContains(c.RunExpectingExit(1, "tail", "--server", c.HTTP[1]), "token is missing or wrong")
}

func TestTail_ReportsANodeWithoutAMajority(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node").StartAll()
	c.Run("send", "before")
	shortTimeout := startInBackground(c, "tail", "--follow", "--server", c.HTTP[1], "--timeout", "2s")
	longTimeout := startInBackground(c, "tail", "--follow", "--server", c.HTTP[1])
	shortTimeout.requireLine("before\n")
	longTimeout.requireLine("before\n")
	c.Stop(2, syscall.SIGKILL)
	c.Stop(3, syscall.SIGKILL)

	_, stderr, exitCode := shortTimeout.waitForExit()
	c.AssertEqual("the exit code of tail --follow", exitCode, 1)
	c.RequireContains(stderr, "working view")
	notice, _ := longTimeout.stderr.ReadString('\n')
	c.RequireContains(notice, "retrying")
	c.AssertEqual("the stale log", c.Run("tail", "--stale"), "before\n")

	c.Start(2)
	c.Run("send", "after")
	longTimeout.requireLine("after\n")
}
