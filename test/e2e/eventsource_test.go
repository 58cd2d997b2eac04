//go:build unix && browser

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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

// eventPage runs the script of docs/events.md, and posts each message back to its own server, in order.
const eventPage = `<!doctype html><script type="module">
const api = %q;
let reports = Promise.resolve();
function show(message) {
  reports = reports.then(() => fetch("/report", {method: "POST", body: JSON.stringify(message.json)}));
}
await fetch(api + "/v1/session", {method: "POST", credentials: "include", headers: {Authorization: %q}});
%s</script>`

func readDocumentedBlock(t *testing.T, language string) string {
	manual, err := os.ReadFile("../../docs/events.md")
	testutil.RequireNoError(t, err)
	return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(manual)[1])
}

// startChromium opens a page, and can resolve no name but loopback's.
func startChromium(c *proccluster.Cluster, pageURL string) {
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-quic",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--password-store=basic", "--user-data-dir=" + c.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	cmd := exec.Command("chromium", append(args, pageURL)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = io.Discard // so that Wait also waits for the children, which share the pipe
	c.RequireNoError(cmd.Start())
	c.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
}

func TestEventSource_FollowsATopicThroughNginxWhileItsNodeIsKilled(t *testing.T) {
	mux := http.NewServeMux()
	pageServer := httptest.NewServer(mux)
	t.Cleanup(pageServer.Close)
	c := proccluster.New(t, "node", "--token-file", "keys/node/token", "--allow-origin", pageServer.URL)
	c.Run("keygen")
	c.Env = append(c.Env, "TOMCAST_TOKEN_FILE=keys/client/token")
	c.StartAll()
	token, err := os.ReadFile(filepath.Join(c.Directory, "keys/client/read-token"))
	c.RequireNoError(err)
	authorization := "Bearer " + strings.TrimSpace(string(token))

	proxy := testutil.ReserveAddress(t)
	addresses := strings.NewReplacer("127.0.0.1:8001", c.HTTP[1], "127.0.0.1:8002", c.HTTP[2], "127.0.0.1:8003", c.HTTP[3], "127.0.0.1:8080", proxy)
	startNginxWithServers(c, proxy, addresses.Replace(readDocumentedBlock(t, "nginx")))

	const linesPerStep = 20
	reports := make(chan string, 1000)
	script := readDocumentedBlock(t, "js")
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, eventPage, "http://"+proxy, authorization, script)
	})
	mux.HandleFunc("POST /report", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reports <- string(body)
	})
	startChromium(c, pageServer.URL)

	sentCount, receivedCount := 0, 0
	sendMessages := func() {
		var lines strings.Builder
		for range linesPerStep {
			sentCount++
			fmt.Fprintln(&lines, sentCount)
		}
		servers := fmt.Sprintf("--server=%s,%s,%s", c.HTTP[1], c.HTTP[2], c.HTTP[3])
		c.Run("send", "--topic", "other", "unrelated", servers)
		c.RunWithInput(lines.String(), 0, "send", "--topic", "orders", servers)
	}
	requireAllReceived := func() {
		for ; receivedCount < sentCount; receivedCount++ {
			select {
			case report := <-reports:
				c.AssertEqual("the page's next message", report, receivedCount+1)
			case <-c.WaitContext().Done():
				t.Fatalf("the page has %d of %d messages", receivedCount, sentCount)
			}
		}
	}
	findSubscribedNode := func() int {
		for id := 1; id <= proccluster.Size; id++ {
			if strings.Contains(callHTTP(t, "GET", c.HTTP[id]+"/metrics", "", "Authorization", authorization).text, fmt.Sprintf("tomcast_subscribers{node=\"%d\"} 1", id)) {
				return id
			}
		}
		t.Fatal("no node has a subscriber")
		return 0
	}
	sendMessages()
	requireAllReceived()
	for range 3 {
		faultTarget := findSubscribedNode()
		sendMessages()
		c.Stop(faultTarget, os.Kill)
		sendMessages()
		requireAllReceived()
		c.Start(faultTarget)
		c.WaitHealthy(faultTarget)
	}
}
