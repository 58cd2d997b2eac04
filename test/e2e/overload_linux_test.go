package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
	"github.com/tomcast/tomcast/tomcast"
)

func getPeakMemoryMiB(c *proccluster.Cluster, id int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process(id).Pid))
	c.RequireNoError(err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	c.RequireNoError(err)
	return kibibytes >> 10
}

func dialNode(c *proccluster.Cluster, id int) net.Conn {
	conn, err := net.Dial("tcp", c.HTTP[id])
	c.RequireNoError(err)
	c.Cleanup(func() { _ = conn.Close() })
	return conn
}

// stallStreams posts messageCount messages of 16 MiB, opens 256 streams that start
// at different ones and read nothing, and posts one more.
func stallStreams(c *proccluster.Cluster, messageCount int) (peakMiB int, viewChanges uint64) {
	message := strings.Repeat("x", tomcast.MaxPayload)
	post := func() { c.RequireContains(callHTTP(c, "POST", c.HTTP[1]+"/v1/messages", message).text, `"index"`) }
	for range messageCount {
		post()
	}
	epoch := c.Status(1).View.Epoch
	conns := make([]net.Conn, 256)
	for i := range conns {
		conns[i] = dialNode(c, 1)
		fmt.Fprintf(conns[i], "GET /v1/messages?follow=true&after=%d HTTP/1.1\r\nHost: localhost\r\n\r\n", i%messageCount)
	}
	for _, conn := range conns {
		statusLine, err := bufio.NewReader(conn).ReadString('\n')
		c.RequireNoError(err)
		c.RequireContains(statusLine, "200")
	}
	post()
	return getPeakMemoryMiB(c, 1), c.Status(1).View.Epoch - epoch
}

func TestStreams_StalledOnLargeMessagesStayUnder512MiB(t *testing.T) {
	// With the default timeout, a loaded test machine could change the view by itself.
	c := proccluster.New(t, "node", "--failure-timeout", "30s").StartAll()
	peakMiB, viewChanges := stallStreams(c, 4)
	if peakMiB >= 512 || viewChanges != 0 {
		t.Errorf("peak memory is %d MiB after %d view changes, expected under 512 MiB and none", peakMiB, viewChanges)
	}
}

// BenchmarkStalledStreams uses default settings. 16 messages do not fit in the streams' cache.
func BenchmarkStalledStreams(b *testing.B) {
	for _, messageCount := range []int{4, 16} {
		b.Run(fmt.Sprint("messages=", messageCount), func(b *testing.B) {
			peakMiB, viewChanges := stallStreams(proccluster.New(b, "node").StartAll(), messageCount)
			b.ReportMetric(float64(peakMiB), "peak-MiB")
			b.ReportMetric(float64(viewChanges), "view-changes")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkSmallPostBesideLargePosts times small posts while 60 clients each post 16 MiB.
// A client that is refused does not retry.
func BenchmarkSmallPostBesideLargePosts(b *testing.B) {
	c := proccluster.New(b, "node").StartAll()
	message := strings.Repeat("x", tomcast.MaxPayload)
	var longest time.Duration
	var lastIndex, mostLargePostsAhead uint64
	for b.Loop() {
		var running atomic.Int32
		var clients sync.WaitGroup
		running.Store(60)
		for range 60 {
			clients.Go(func() {
				defer running.Add(-1)
				_, _ = tryHTTP(b, directTransport, "POST", c.HTTP[1]+"/v1/messages", message) // a refusal may reset the connection
			})
		}
		for running.Load() > 0 {
			start := time.Now()
			var receipt httpapi.Receipt
			result := callHTTP(b, "POST", c.HTTP[1]+"/v1/messages", "small")
			longest = max(longest, time.Since(start))
			c.RequireContains(result.text, `"index"`)
			c.RequireNoError(json.Unmarshal([]byte(result.text), &receipt))
			mostLargePostsAhead = max(mostLargePostsAhead, receipt.Index-lastIndex-1)
			lastIndex = receipt.Index
		}
		clients.Wait()
	}
	b.ReportMetric(longest.Seconds()*1e3, "longest-small-post-ms")
	b.ReportMetric(float64(mostLargePostsAhead), "most-large-posts-ahead")
	b.ReportMetric(float64(getPeakMemoryMiB(c, 1)), "peak-MiB")
}

func TestConnections_LeaveFileDescriptorsForStorage(t *testing.T) {
	c := proccluster.New(t, "node")
	useOnlyNodeOne(c)
	cmd := c.NodeCommand(1)
	cmd.Path = "/bin/sh"
	cmd.Args = append([]string{"sh", "-c", `ulimit -n 100 && exec "$@"`, "sh"}, cmd.Args...)
	c.StartCommand(1, cmd)
	c.WaitHealthy(1)
	keptAlive := new(http.Transport)
	defer keptAlive.CloseIdleConnections()
	_, err := tryHTTP(t, keptAlive, "GET", c.HTTP[1]+"/healthz", "")
	c.RequireNoError(err)

	for range 120 {
		fmt.Fprint(dialNode(c, 1), "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n") // then it is idle, or closed
	}
	message := strings.Repeat("x", tomcast.MaxPayload)
	for range 3 { // the log needs a new segment file
		result, err := tryHTTP(t, keptAlive, "POST", c.HTTP[1]+"/v1/messages", message)
		c.RequireNoError(err)
		c.RequireContains(result.text, `"index"`)
	}
}
