//go:build unix && operations

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
	"github.com/tomcast/tomcast/tomcast"
)

// startDelayingProxy returns an address that forwards to target, with delay in each direction.
func startDelayingProxy(t *testing.T, target string, delay time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.RequireNoError(t, err)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go copyWithDelay(server, client, delay)
			go copyWithDelay(client, server, delay)
		}
	}()
	return listener.Addr().String()
}

// copyWithDelay closes destination once source has ended.
func copyWithDelay(destination, source net.Conn, delay time.Duration) {
	type chunk struct {
		data        []byte
		arrivalTime time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer destination.Close()
		for next := range chunks {
			time.Sleep(time.Until(next.arrivalTime))
			_, _ = destination.Write(next.data) // the opposite direction detects a failure
		}
	}()
	defer close(chunks)
	for buffer := make([]byte, 32<<10); ; {
		count, err := source.Read(buffer)
		if err != nil {
			return
		}
		chunks <- chunk{bytes.Clone(buffer[:count]), time.Now().Add(delay)}
	}
}

// This follows "Replacing a disk" in docs/operations.md.
func TestOperations_ReplaceEveryDiskOnUnequalLinks(t *testing.T) {
	t.Parallel()
	const distantID, oneWayDelay = 3, 25 * time.Millisecond
	c := proccluster.New(t, "node")
	listenAddresses := map[int]string{1: testutil.ReserveAddress(t), 2: testutil.ReserveAddress(t), 3: testutil.ReserveAddress(t)}
	nodeFlags := map[int][]string{}
	for id, ownAddress := range listenAddresses {
		var peers []string
		for peerID, address := range listenAddresses {
			if peerID == id {
				address = testutil.ReserveAddress(t) // nothing listens there, so gossip cannot bypass the proxies
			} else if id == distantID || peerID == distantID {
				address = startDelayingProxy(t, address, oneWayDelay)
			}
			peers = append(peers, fmt.Sprintf("%d=%s", peerID, address))
		}
		nodeFlags[id] = []string{"--listen", ownAddress, "--peers", strings.Join(peers, ",")}
	}
	startNode := func(id int) {
		cmd := c.NodeCommand(id)
		cmd.Args = append(cmd.Args, nodeFlags[id]...)
		c.StartCommand(id, cmd)
	}
	lineCount := 0
	sendLine := func(id int) {
		lineCount++
		c.Run("send", fmt.Sprint("line ", lineCount), "--server", c.HTTP[id])
	}
	waitUntilExcluded := func() {
		c.WaitUntil("the distant voter is a healthy follower", func() bool {
			sendLine(1)
			node := c.Status(1).Nodes[distantID-1]
			return node.Role == tomcast.RoleFollower && node.Healthy && node.RoundTripSeconds >= oneWayDelay.Seconds()
		})
	}
	for id := range listenAddresses {
		startNode(id)
	}
	c.WaitHealthy(1, 2, 3)
	waitUntilExcluded()
	c.WaitHealthy(1, distantID)
	c.WaitUntil("the follower is ready", func() bool { return isReady(c, distantID) })

	for _, id := range []int{distantID, 1, 2} {
		c.Stop(id, syscall.SIGTERM)
		directory := filepath.Join(c.Directory, "data", fmt.Sprint(id))
		c.RequireNoError(os.Rename(directory, directory+".old"))
		startNode(id)
		c.WaitHealthy(id) // the next step stops another voter at once
	}
	waitUntilExcluded()
	c.Stop(1, os.Kill) // the majority now needs the distant voter
	sendLine(2)
	c.RequireMessages(distantID, proccluster.NumberedLines(1, lineCount))
}

func isReady(c *proccluster.Cluster, id int) bool {
	response, err := http.Get("http://" + c.HTTP[id] + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func TestNode_NonVoterAndObserverNeedNoIDAndReadLinearizably(t *testing.T) {
	t.Parallel()
	const nonVoter, observer = 4, 5
	c := proccluster.New(t, "node").StartAll()
	startWithoutID := func(slot int, roleFlag string) {
		c.StartCommand(slot, c.Command("node", roleFlag, "--dir", fmt.Sprint("data/", slot), "--http", c.HTTP[slot]))
		c.WaitHealthy(slot)
	}
	c.HTTP[nonVoter] = testutil.ReserveAddress(t)
	c.HTTP[observer] = testutil.ReserveAddress(t)
	startWithoutID(nonVoter, "--non-voter")
	startWithoutID(observer, "--observer")
	c.Run("send", "line 1", "--server", c.HTTP[nonVoter])
	c.Run("lock", "job", "--server", c.HTTP[nonVoter], "--", "true")
	c.AssertContains(c.RunExpectingExit(1, "send", "refused", "--server", c.HTTP[observer], "--timeout=1ms"), "observer")
	c.WaitUntil("the non-voter is ready", func() bool { return isReady(c, nonVoter) })

	generatedID := c.Status(nonVoter).ID
	c.Stop(nonVoter, syscall.SIGTERM)
	startWithoutID(nonVoter, "--non-voter")
	c.AssertEqual("the ID after a restart", c.Status(nonVoter).ID, generatedID)
	c.AssertContains(c.Run("status", "--server", c.HTTP[1]), "nodes 1, 2, 3\n", "non-voter", "observer")

	for _, slot := range []int{nonVoter, observer} {
		c.AssertEqual("the log", c.Run("tail", "--server", c.HTTP[slot]), "line 1\n")
	}
	c.Stop(1, os.Kill)
	c.Stop(2, os.Kill)
	for _, slot := range []int{nonVoter, observer} {
		c.RunExpectingExit(1, "tail", "--server", c.HTTP[slot], "--timeout=1ms")
		c.AssertEqual("the stale log", c.Run("tail", "--stale", "--server", c.HTTP[slot]), "line 1\n")
	}
}

func TestBankServe_NonVoterSubmitsAndReads(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "bank", "serve").StartAll()
	address := testutil.ReserveAddress(t)
	c.StartCommand(4, c.Command("bank", "serve", "--non-voter", "--in-memory", "--http", address))
	c.Run("bank", "open", "alice", "100", "--server", address)
	c.Run("bank", "deposit", "alice", "20")
	c.AssertContains(c.Run("bank", "balance", "alice", "--server", address), "120.00")
}
