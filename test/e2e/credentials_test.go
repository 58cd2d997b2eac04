//go:build unix

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/cli/credentials"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// securedCluster has the layout of docs/operations.md: keys/node is shared by the nodes.
type securedCluster struct{ *proccluster.Cluster }

func startSecuredCluster(t *testing.T) securedCluster {
	c := securedCluster{proccluster.New(t, "node", "--secret-file", "keys/node/secret", "--token-file", "keys/node/token")}
	c.Run("keygen")
	c.Env = append(c.Env, "TOMCAST_TOKEN_FILE=keys/client/token", "TOMCAST_CA_FILE=keys/client/ca.crt")
	c.StartAll()
	return c
}

func (c securedCluster) runScript(script string) {
	c.Helper()
	cmd := exec.CommandContext(c.Context(), "sh", "-ec", script)
	cmd.Dir = c.Directory
	cmd.Env = append(c.Env, "PATH="+filepath.Dir(proccluster.Binary(c))+":"+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		c.Fatalf("%s\n%v: %s", script, err, output)
	}
}

// reloadNode sends SIGHUP, and waits for one more expectedLine in the node's log.
func (c securedCluster) reloadNode(id int, expectedLine string) {
	countBefore := strings.Count(c.ReadLog(id), expectedLine)
	c.RequireNoError(c.Process(id).Signal(syscall.SIGHUP))
	c.WaitUntil("the node has logged "+expectedLine, func() bool { return strings.Count(c.ReadLog(id), expectedLine) > countBefore })
}

// apiClient makes a new connection for each request, and never retries.
type apiClient struct {
	token     string
	transport *http.Transport
}

func (c securedCluster) loadClient() *apiClient {
	token, err := credentials.ReadToken(filepath.Join(c.Directory, "keys/client/token"))
	c.RequireNoError(err)
	roots, err := credentials.ReadRoots(filepath.Join(c.Directory, "keys/client/ca.crt"))
	c.RequireNoError(err)
	return &apiClient{token, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func (a *apiClient) sendRequest(method, address, path, body string) (responseBody string, err error) {
	request, err := http.NewRequest(method, "https://"+address+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, content)
	}
	return string(content), err
}

// postingLoad posts and reads at every node.
type postingLoad struct {
	clientMu   sync.RWMutex // held for reading during each request
	client     *apiClient
	postCounts [proccluster.Size]atomic.Int64
	stop       func()
}

func (c securedCluster) startLoad() *postingLoad {
	const maxPostsPerNode = 20_000
	load := &postingLoad{client: c.loadClient()}
	var stopping atomic.Bool
	var workers sync.WaitGroup
	for i := range load.postCounts {
		workers.Go(func() {
			for load.postCounts[i].Load() < maxPostsPerNode && !stopping.Load() {
				load.clientMu.RLock()
				_, postErr := load.client.sendRequest("POST", c.HTTP[i+1], "/v1/messages", "load")
				_, readErr := load.client.sendRequest("GET", c.HTTP[i+1], "/v1/messages?limit=1", "")
				load.clientMu.RUnlock()
				c.AssertNoError(postErr)
				c.AssertNoError(readErr)
				load.postCounts[i].Add(1)
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	load.stop = func() {
		stopping.Store(true)
		workers.Wait()
	}
	c.Cleanup(load.stop)
	return load
}

func (l *postingLoad) waitForPosts(t testing.TB) {
	for i := range l.postCounts {
		target := l.postCounts[i].Load() + 2
		testutil.WaitUntil(t, "each node has taken more posts", func() bool { return l.postCounts[i].Load() >= target })
	}
}

// readManualSteps returns the steps of a section of docs/operations.md, each as its machines and its script.
func readManualSteps(t *testing.T, heading string) (steps [][2]string) {
	manual, err := os.ReadFile("../../docs/operations.md")
	testutil.RequireNoError(t, err)
	_, section, _ := strings.Cut(string(manual), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh(\n.*?)\n```").FindAllStringSubmatch(section, -1) {
		for _, step := range strings.Split(block[1], "\n# on ")[1:] {
			machines, script, _ := strings.Cut(step, "\n")
			steps = append(steps, [2]string{machines, script})
		}
	}
	return steps
}

func TestOperations_RotateCredentialsUnderLoad(t *testing.T) {
	t.Parallel()
	c := startSecuredCluster(t)
	c.runScript(`cp -R keys keys.first; printf %s "$(cat keys/client/token)" > keys/node/token`) // one token, with no line end
	load := c.startLoad()
	for _, step := range readManualSteps(t, "Rotating credentials") {
		script, _, reloads := strings.Cut(step[1], "kill -HUP $!")
		c.runScript(script)
		if step[0] == "laptop" {
			client := c.loadClient()
			load.clientMu.Lock()
			load.client = client
			load.clientMu.Unlock()
		}
		for id := 1; reloads && id <= proccluster.Size; id++ {
			c.reloadNode(id, "reloaded the credentials")
			load.waitForPosts(t)
		}
	}
	load.waitForPosts(t)
	load.stop()
	var postCount int64
	for i := range load.postCounts {
		postCount += load.postCounts[i].Load()
	}
	t.Logf("%d posts, and as many reads", postCount)
	c.AssertEqual("the number of messages", strings.Count(c.Run("tail"), "\n"), postCount)

	c.AssertContains(c.RunExpectingExit(1, "status", "--token-file", "keys.first/client/token"), "token is missing or wrong")
	c.AssertContains(c.RunExpectingExit(1, "status", "--ca-file", "keys.first/client/ca.crt"), "certificate")
	c.Stop(3, syscall.SIGTERM)
	c.StartCommand(3, c.Command("node", "--id", "3", "--dir", "data/3", "--http", c.HTTP[3], "--secret-file", "keys.first/node/secret"))
	c.WaitUntil("the old secret is refused", func() bool { return strings.Contains(c.Run("status", "--server", c.HTTP[1]), "authentication failed") })
}

func TestNode_EnforcesScopesAndSurvivesFailedReload(t *testing.T) {
	t.Parallel()
	c := startSecuredCluster(t)
	asReader, asWriter := "--token-file=keys/client/read-token", "--token-file=keys/client/write-token"
	c.AssertContains(c.RunExpectingExit(1, "send", "refused", asReader), "scope read")
	c.RunExpectingExit(1, "backup", "refused.backup", asWriter)
	c.RunExpectingExit(1, "member", "remove", "3", asWriter)
	c.Run("send", "line 1", asWriter)
	c.Run("lock", "job", asWriter, "--", "true")
	c.AssertEqual("the log", c.Run("tail", asReader), "line 1\n")

	c.runScript("tomcast keygen --token read > extra-token; cat extra-token >> keys/node/token")
	c.reloadNode(1, "reloaded the credentials")
	c.AssertContains(c.RunExpectingExit(1, "send", "refused", "--token-file=extra-token", "--server", c.HTTP[1]), "scope read")

	c.runScript("cp keys/node/token tokens; tail -n 1 tokens > keys/node/token; echo short > keys/node/secret")
	c.reloadNode(1, "cannot reload the credentials")
	c.Run("send", "line 2", asWriter, "--server", c.HTTP[1])
	metrics, err := c.loadClient().sendRequest("GET", c.HTTP[1], "/metrics", "")
	c.RequireNoError(err)
	c.AssertContains(metrics, `tomcast_credential_reload_failed{node="1"} 1`)
}
