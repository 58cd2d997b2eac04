//go:build unix

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

func TestSendAndTail_UseTopicsConditionsAndStarts(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, "node", "--retain-age", "7d")
	c.Run("send", "--topic", "a", "--topic", "b", "--key", "k", "--key-ttl", "24h", "both")
	c.RunWithInput("a1\na2\n", 0, "send", "--topic", "a")
	c.AssertContains(c.RunExpectingExit(1, "send", "--topic", "a", "--if-last-index", "0", "no"), "is 3")
	c.Run("send", "--topic", "b", "--if-last-index", "1", "b1")

	c.AssertEqual("topic b", c.Run("tail", "--topic", "b", "-i"), "1\tboth\n5\tb1\n")
	c.AssertEqual("the last two of topic a", c.Run("tail", "--topic", "a", "-n", "2"), "a1\na2\n")
	c.AssertEqual("the last none", c.Run("tail", "-n", "0"), "")
	c.AssertEqual("the last day", c.Run("tail", "--since", "1d"), "both\na1\na2\nb1\n")
	c.AssertEqual("the future", c.Run("tail", "--since", "2999-01-01T00:00:00Z"), "")
	c.AssertEqual("the JSON", c.Run("tail", "--json"), callHTTP(t, "GET", c.HTTP[1]+"/v1/messages", "").text)
	for _, args := range [][]string{
		{"send", "--topic", "", "x"}, {"send", "--topic", "a,b", "x"}, {"send", "--if-last-index", "0", "x"}, {"send", "--key-ttl", "1h", "x"},
		{"tail", "--topic", ""}, {"tail", "-n", "1", "--after", "1"}, {"tail", "--since", "yesterday"},
		{"node", "--id", "1", "--in-memory", "--retain-age", "7"},
	} {
		c.RunExpectingExit(2, args...)
	}
}

// exampleProcess is a running program of examples/python or examples/nodejs.
type exampleProcess struct {
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startExample(c *proccluster.Cluster, interpreter, script, topic string) exampleProcess {
	source, err := os.ReadFile(filepath.Join("../../examples", script)) // so that go test tracks it
	c.RequireNoError(err)
	path := filepath.Join(c.TempDir(), filepath.Base(script))
	c.RequireNoError(os.WriteFile(path, source, 0o600))
	cmd := exec.CommandContext(c.WaitContext(), interpreter, path, topic)
	cmd.Env = append(proccluster.CleanEnv(), fmt.Sprintf("TOMCAST_URLS=http://%s,http://%s,http://%s", c.HTTP[1], c.HTTP[2], c.HTTP[3]))
	cmd.Stderr = c.Output()
	stdin, err := cmd.StdinPipe()
	c.RequireNoError(err)
	stdout, err := cmd.StdoutPipe()
	c.RequireNoError(err)
	c.RequireNoError(cmd.Start())
	c.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return exampleProcess{stdin: stdin, stdout: bufio.NewReader(stdout)}
}

// Each language's consumer reads what the other's producer posts. All four start at node 1.
func TestExamples_ProduceAndConsumeThroughAFailover(t *testing.T) {
	t.Parallel()
	for _, interpreter := range []string{"python3", "node"} {
		_, err := exec.LookPath(interpreter)
		if err != nil {
			t.Skipf("%s is not installed; .ci/run requires it", interpreter)
		}
	}
	c := proccluster.New(t, "node").StartAll()
	producers := []exampleProcess{startExample(c, "python3", "python/producer.py", "a"), startExample(c, "node", "nodejs/producer.mjs", "b")}
	consumers := []exampleProcess{startExample(c, "node", "nodejs/consumer.mjs", "a"), startExample(c, "python3", "python/consumer.py", "b")}
	writeLines := func(first, last int) {
		for _, producer := range producers {
			_, err := io.WriteString(producer.stdin, strings.ReplaceAll(proccluster.NumberedLines(first, last), "line", "línea"))
			c.RequireNoError(err)
		}
	}
	requireLines := func(first, last int) {
		for i, consumer := range consumers {
			for number := first; number <= last; number++ {
				var index uint64
				_, err := fmt.Fscanln(producers[i].stdout, &index)
				c.RequireNoError(err)
				line, err := consumer.stdout.ReadBytes('\n')
				c.RequireNoError(err)
				var message struct {
					Index uint64
					Text  string
				}
				c.RequireNoError(json.Unmarshal(line, &message))
				c.AssertEqual("the message", message, fmt.Sprintf("{%d línea %d}", index, number))
			}
		}
	}
	writeLines(1, 5)
	requireLines(1, 5)
	writeLines(6, 40)
	requireLines(6, 6)
	c.Stop(1, os.Kill)
	writeLines(41, 45)
	requireLines(7, 45)
}
