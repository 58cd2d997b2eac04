package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// scaleCount makes -short a quick check of the benchmarks themselves.
func scaleCount(count int) int {
	if testing.Short() {
		return count / 10
	}
	return count
}

var eventPayload = strings.Repeat("x", 100)

// poster is one HTTP connection. It costs less than net/http's client, which would take CPU from the nodes.
type poster struct {
	conn      io.Writer
	responses *bufio.Reader
}

func newPoster(c *proccluster.Cluster, id int) poster {
	conn := dialNode(c, id)
	return poster{conn: conn, responses: bufio.NewReader(conn)}
}

func (p poster) post(path, body string) error {
	_, err := fmt.Fprintf(p.conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(p.responses, nil)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d: %s", response.StatusCode, text)
	}
	return err
}

// postConcurrently makes count posts to node 1 over connectionCount connections.
func postConcurrently(c *proccluster.Cluster, connectionCount, count int, makePost func(n int) (path, body string)) {
	var next atomic.Int64
	var posters sync.WaitGroup
	for range connectionCount {
		p := newPoster(c, 1)
		posters.Go(func() {
			for n := int(next.Add(1)) - 1; n < count && !c.Failed(); n = int(next.Add(1)) - 1 {
				c.AssertNoError(p.post(makePost(n)))
			}
		})
	}
	posters.Wait()
	if c.Failed() {
		c.FailNow()
	}
}

// BenchmarkEventsRareTopic reads 100 messages that are spread evenly among ten million
// of 1,000 other topics. They are in the operating system's page cache, but not the node's.
func BenchmarkEventsRareTopic(b *testing.B) {
	const rareCount, batchSize = 100, 100
	c := startSingleNode(b, "node")
	batchCount := scaleCount(10_000_000) / batchSize
	batch := strings.Repeat(eventPayload+"\n", batchSize)
	postConcurrently(c, 8, batchCount, func(n int) (string, string) {
		if n%(batchCount/rareCount) == 0 {
			return "/v1/messages?topic=rare", eventPayload
		}
		return "/v1/batches?topic=t" + strconv.Itoa(n%1000), batch
	})
	var durations []time.Duration
	for range 21 {
		startedAt := time.Now()
		lines := callHTTP(b, "GET", c.HTTP[1]+"/v1/messages?topic=rare", "").text
		durations = append(durations, time.Since(startedAt))
		c.AssertEqual("the number of messages", strings.Count(lines, `"topics":["rare"]`), rareCount)
	}
	b.ReportMetric(float64(c.Status(1).Index), "messages")
	b.ReportMetric(1000*durations[0].Seconds(), "first-ms")
	slices.Sort(durations)
	b.ReportMetric(1000*durations[len(durations)/2].Seconds(), "median-ms")
	b.ReportMetric(1000*durations[len(durations)-1].Seconds(), "max-ms")
	b.ReportMetric(float64(getPeakMemoryMiB(c, 1)), "peak-MiB")
}

// BenchmarkEventsSubscribers has 10,000 subscribers of server-sent events, ten to a topic, at the node
// that takes 5,000 posts a second. Lag runs from when a post was due, so a late post counts too.
func BenchmarkEventsSubscribers(b *testing.B) {
	b.Run("nodes=1", func(b *testing.B) { measureSubscribers(b, startSingleNode(b, "node")) })
	b.Run("nodes=3", func(b *testing.B) { measureSubscribers(b, proccluster.New(b, "node").StartAll()) })
}

func measureSubscribers(b *testing.B, c *proccluster.Cluster) {
	const subscribersPerTopic, postsPerTopic = 10, 25
	topicCount := scaleCount(1000)
	postInterval := time.Second / time.Duration(scaleCount(5000))
	origin := time.Now()
	lags := make([]time.Duration, topicCount*subscribersPerTopic*postsPerTopic)
	var subscribers sync.WaitGroup
	for n := range topicCount * subscribersPerTopic {
		conn := dialNode(c, 1)
		fmt.Fprintf(conn, "GET /v1/messages?topic=t%d&encoding=text HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n", n%topicCount)
		response, err := http.ReadResponse(bufio.NewReaderSize(conn, 1024), nil)
		c.RequireNoError(err)
		if response.StatusCode != http.StatusOK {
			b.Fatalf("subscriber %d got status %d: expected 200, with an open-file limit of at least 16,000", n, response.StatusCode)
		}
		subscribers.Go(func() {
			err := recordLags(response.Body, origin, lags[n*postsPerTopic:][:postsPerTopic])
			if !c.Failed() { // one failure closes every connection
				c.AssertNoError(err)
			}
		})
	}
	firstDue := time.Since(origin) + 200*time.Millisecond
	postCount := topicCount * postsPerTopic
	postConcurrently(c, 256, postCount, func(n int) (string, string) {
		due := firstDue + time.Duration(n)*postInterval
		time.Sleep(due - time.Since(origin))
		return "/v1/messages?topic=t" + strconv.Itoa(n%topicCount), fmt.Sprintf("%0100d", due.Nanoseconds())
	})
	subscribers.Wait()
	b.ReportMetric(float64(postCount)/(time.Since(origin)-firstDue).Seconds(), "posts/s")
	slices.Sort(lags)
	b.ReportMetric(1000*lags[len(lags)/2].Seconds(), "p50-ms")
	b.ReportMetric(1000*lags[len(lags)*99/100].Seconds(), "p99-ms")
	b.ReportMetric(float64(getPeakMemoryMiB(c, 1)), "peak-MiB")
}

// recordLags fills lags from events whose text is the time since origin at which they were due.
func recordLags(body io.Reader, origin time.Time, lags []time.Duration) error {
	events := bufio.NewReaderSize(body, 512)
	for len(lags) > 0 {
		line, err := events.ReadSlice('\n')
		if err != nil {
			return err
		}
		_, text, isMessage := bytes.Cut(line, []byte(`"text":"`))
		if !isMessage {
			continue
		}
		due, err := strconv.ParseInt(string(bytes.TrimRight(text, "\"}\n")), 10, 64)
		if err != nil {
			return err
		}
		lags[0] = time.Since(origin) - time.Duration(due)
		lags = lags[1:]
	}
	return nil
}

// BenchmarkEventsPostCPU is the CPU time of three nodes for a post from one of 64 connections,
// without a topic and with one of 1,000. The two alternate, so that both meet the same conditions.
func BenchmarkEventsPostCPU(b *testing.B) {
	const roundCount = 8
	postCount := scaleCount(20_000)
	c := proccluster.New(b, "node").StartAll()
	getCPUSeconds := func() (total float64) {
		for id := 1; id <= proccluster.Size; id++ {
			process, err := procfs.NewProc(c.Process(id).Pid)
			c.RequireNoError(err)
			stat, err := process.Stat()
			c.RequireNoError(err)
			total += stat.CPUTime()
		}
		return total
	}
	measure := func(makePath func(n int) string) float64 {
		before := getCPUSeconds()
		postConcurrently(c, 64, postCount, func(n int) (string, string) { return makePath(n), eventPayload })
		return 1e6 * (getCPUSeconds() - before) / float64(postCount*roundCount)
	}
	var plainMicros, topicMicros float64
	for range roundCount {
		plainMicros += measure(func(int) string { return "/v1/messages" })
		topicMicros += measure(func(n int) string { return "/v1/messages?topic=t" + strconv.Itoa(n%1000) })
	}
	b.ReportMetric(plainMicros, "plain-µs")
	b.ReportMetric(topicMicros, "topic-µs")
	b.ReportMetric(100*(topicMicros/plainMicros-1), "added-%")
}
