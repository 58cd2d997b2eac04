package browsertest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/heapprofiler"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

var (
	loadDuration = flag.Duration("duration", 30*time.Second, "how long BenchmarkBankPage runs")
	loadRate     = flag.Int("rate", 20, "the most commands a second that BenchmarkBankPage sends")
)

// loadScript sends deposits to the sites in turn, one at a time. For each it returns the
// milliseconds from before the request until the first animation frame in which all three
// panels show it. That includes ordering and syncing, so it is an upper bound on the
// delay between a delivery and its display.
const loadScript = `(async (durationMillis, intervalMillis) => {
	const samples = [];
	const isShown = (number) => [1, 2, 3].every((id) => document.querySelector("#site-" + id + " .deliveries li:last-child .number")?.textContent >= number);
	for (const end = performance.now() + durationMillis; performance.now() < end; ) {
		const start = performance.now();
		const body = JSON.stringify({site: samples.length %% 3 + 1, command: {op: "deposit", account: "alice", amount: "1"}});
		const reply = await (await fetch("api/commands", {method: "POST", body})).json();
		if (!reply.number) throw new Error(reply.message);
		do await new Promise(requestAnimationFrame); while (!isShown(reply.number));
		samples.push(performance.now() - start);
		await new Promise((resolve) => setTimeout(resolve, start + intervalMillis - performance.now()));
	}
	return samples;
})(%d, %f)`

func BenchmarkBankPage(b *testing.B) {
	const periodCount = 5
	if *loadRate < 1 || *loadDuration < time.Second {
		b.Fatalf("-rate is %d and -duration %v: expected at least 1 and 1s", *loadRate, *loadDuration)
	}
	page := newBankTab(b, projector, *loadDuration+5*time.Minute)
	var samples []float64
	for period := 1; period <= periodCount; period++ {
		samples = append(samples, evaluate[[]float64](page.tab, loadScript, loadDuration.Milliseconds()/periodCount, 1000/float64(*loadRate))...)
		var siteMegabytes float64
		for _, pid := range listChildren(b, page.serverPID) {
			siteMegabytes = max(siteMegabytes, readResidentMegabytes(b, pid))
		}
		b.Logf("after %v and %d commands: page heap %.1f MB, %d elements; server %.0f MB; largest site %.0f MB",
			*loadDuration/periodCount*time.Duration(period), len(samples), page.measureHeapMegabytes(),
			evaluate[int](page.tab, `document.querySelectorAll("*").length`), readResidentMegabytes(b, fmt.Sprint(page.serverPID)), siteMegabytes)
	}
	slices.Sort(samples)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(samples[len(samples)/2], "p50-ms")
	b.ReportMetric(samples[len(samples)*99/100], "p99-ms")
	b.ReportMetric(samples[len(samples)-1], "max-ms")
}

func (b *bankTab) measureHeapMegabytes() float64 {
	_, err := chromedp.Call(b.ctx, heapprofiler.CollectGarbage, struct{}{})
	if err != nil {
		b.t.Fatal(err)
	}
	usage, err := chromedp.Call(b.ctx, runtime.GetHeapUsage, struct{}{})
	if err != nil {
		b.t.Fatal(err)
	}
	return (usage.UsedSize + usage.EmbedderHeapUsedSize) / 1e6
}

func listChildren(b *testing.B, pid int) (children []string) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // fails only on a malformed pattern
	for _, path := range paths {
		text, _ := os.ReadFile(path) // the thread may have exited
		children = append(children, strings.Fields(string(text))...)
	}
	if len(children) == 0 {
		b.Fatalf("/proc lists no children of process %d", pid)
	}
	return children
}

func readResidentMegabytes(b *testing.B, pid string) float64 {
	var totalPages, residentPages int
	text, err := os.ReadFile("/proc/" + pid + "/statm")
	if err == nil {
		_, err = fmt.Sscan(string(text), &totalPages, &residentPages)
	}
	if err != nil {
		b.Fatal(err)
	}
	return float64(residentPages*os.Getpagesize()) / 1e6
}
