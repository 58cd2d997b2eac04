//go:build unix

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// load is a set of callers, each of which sends one message after another.
type load struct {
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu                        sync.Mutex
	sent                      map[uint64]string // by index
	failures                  []error
	last                      time.Time
	longestPause, longestCall time.Duration
}

func startLoad(t testing.TB, callers int, interval time.Duration, send func(caller int, message string) (uint64, error)) *load {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	l := &load{cancel: cancel, sent: map[uint64]string{}, last: time.Now()}
	t.Cleanup(l.stop)
	for caller := range callers {
		l.wg.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				message := fmt.Sprint(caller, "-", n)
				start := time.Now()
				index, err := send(caller, message)
				l.record(index, message, start, err)
				time.Sleep(interval)
			}
		})
	}
	return l
}

func (l *load) record(index uint64, message string, start time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures = append(l.failures, err)
		return
	}
	now := time.Now()
	l.sent[index] = message
	l.longestPause = max(l.longestPause, now.Sub(l.last))
	l.longestCall = max(l.longestCall, now.Sub(start))
	l.last = now
}

func (l *load) callCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.sent) + len(l.failures)
}

// waitForCalls waits until that many more calls have returned.
func (l *load) waitForCalls(t testing.TB, calls int) {
	calls += l.callCount()
	testutil.WaitUntil(t, "more calls have returned", func() bool { return l.callCount() >= calls })
}

func (l *load) stop() {
	l.cancel()
	l.wg.Wait()
}

// startClientLoad gives each caller every address, starting with a different one,
// so that every node has a client when it stops.
func startClientLoad(c *proccluster.Cluster, callers int, interval time.Duration) *load {
	clients := make([]*client.Client, callers)
	for i := range clients {
		var err error
		servers := c.HTTP[i%3+1] + "," + c.HTTP[(i+1)%3+1] + "," + c.HTTP[(i+2)%3+1]
		clients[i], err = client.New(client.Config{Servers: strings.Split(servers, ","), Timeout: testutil.WaitTimeout})
		testutil.RequireNoError(c, err)
		c.Cleanup(clients[i].Close)
	}
	return startLoad(c, callers, interval, func(caller int, message string) (uint64, error) {
		receipt, err := clients[caller].Post(c.Context(), client.PostOptions{}, []byte(message))
		return receipt.Index, err
	})
}

func restartEachNode(c *proccluster.Cluster, l *load, calls int) {
	for id := 1; id <= 3; id++ {
		l.waitForCalls(c, calls)
		if code := c.Stop(id, syscall.SIGTERM); code != 0 {
			c.Fatalf("node %d exited with code %d, expected 0", id, code)
		}
		l.waitForCalls(c, calls)
		c.Start(id)
		c.WaitHealthy(id)
	}
	l.waitForCalls(c, calls)
}

// requireDelivered stops the load, and checks that no call failed and that each
// message was delivered once, at the index of its receipt.
func requireDelivered(c *proccluster.Cluster, l *load) {
	l.stop()
	if l.failures != nil {
		c.Fatalf("%d calls failed, the first with: %v", len(l.failures), l.failures[0])
	}
	var expected strings.Builder
	for index := range uint64(len(l.sent)) {
		expected.WriteString(l.sent[index+1] + "\n")
	}
	for id := 1; id <= 3; id++ {
		c.RequireMessages(id, expected.String())
	}
}

func TestRollingRestart_FailsNoCall(t *testing.T) {
	c := proccluster.New(t, "node").StartAll()
	l := startClientLoad(c, 6, 2*time.Millisecond)
	restartEachNode(c, l, 100)
	requireDelivered(c, l)
}

// BenchmarkRollingRestart restarts all three nodes in each iteration. The pause
// is the longest time in which no caller got a receipt.
func BenchmarkRollingRestart(b *testing.B) {
	c := proccluster.New(b, "node").StartAll()
	l := startClientLoad(c, 6, 0)
	for b.Loop() {
		restartEachNode(c, l, 1000)
	}
	requireDelivered(c, l)
	b.ReportMetric(l.longestPause.Seconds()*1e3, "longest-pause-ms")
	b.ReportMetric(l.longestCall.Seconds()*1e3, "longest-call-ms")
	b.ReportMetric(float64(len(l.sent))/b.Elapsed().Seconds(), "calls/s")
}
