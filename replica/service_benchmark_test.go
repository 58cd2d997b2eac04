package replica_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

func toMilliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

type (
	mapAccounts     struct{ Balances map[string]int64 }
	orderedAccounts struct {
		Balances replica.OrderedMap[string, int64]
	}
)

func (a *mapAccounts) Apply(number int) bool {
	a.Balances["account "+strconv.Itoa(number)] = int64(number)
	return true
}

func (a *orderedAccounts) Apply(number int) bool {
	a.Balances.Set("account "+strconv.Itoa(number), int64(number))
	return true
}

// BenchmarkLiveSnapshot takes snapshots on one node while a caller changes a random entry
// every millisecond. The time is that of a whole snapshot, to disk.
//
// The pause is the longest wait for the state lock, sampled every millisecond.
// A command's latency would also include the log's sync, which the snapshot's writes delay.
// The added memory is all that the process allocated during a snapshot, over the live heap.
func BenchmarkLiveSnapshot(b *testing.B) {
	for _, entryCount := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("OrderedMap/", entryCount), func(b *testing.B) {
			measureLiveSnapshot(b, new(orderedAccounts), entryCount)
		})
		b.Run(fmt.Sprint("map/", entryCount), func(b *testing.B) {
			measureLiveSnapshot(b, &mapAccounts{Balances: map[string]int64{}}, entryCount)
		})
	}
}

func measureLiveSnapshot[S any, M interface {
	*S
	replica.Machine[int, bool]
}](b *testing.B, state M, entryCount int) {
	config := tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, Network: transport.NewMemory(), Dir: b.TempDir()}
	r, err := replica.Open[S, int, bool](config, state)
	testutil.RequireNoError(b, err)
	defer r.Close()
	for number := range entryCount {
		_, err = r.Send(background, number)
		testutil.RequireNoError(b, err)
	}
	testutil.RequireNoError(b, r.Node().Checkpoint(background))
	debug.FreeOSMemory()
	liveBytes := readMetric("/gc/heap/live:bytes")

	var pauses, commandLatencies []time.Duration
	var allocatedBytes uint64
	for b.Loop() {
		ctx, cancel := context.WithCancel(background)
		pause := measureLongestCall(ctx, b, func() error { return r.ReadStale(func(*S) {}) })
		commandLatency := measureLongestCall(ctx, b, func() error {
			_, err := r.Submit(background, rand.N(entryCount))
			return err
		})
		allocatedBefore := readMetric("/gc/heap/allocs:bytes")
		err = r.Node().Checkpoint(background)
		allocatedBytes = max(allocatedBytes, readMetric("/gc/heap/allocs:bytes")-allocatedBefore)
		cancel()
		pauses = append(pauses, <-pause)
		commandLatencies = append(commandLatencies, <-commandLatency)
		testutil.RequireNoError(b, err)
	}
	b.ReportMetric(toMilliseconds(slices.Max(pauses)), "max-pause-ms")
	b.ReportMetric(toMilliseconds(slices.Max(commandLatencies)), "max-submit-ms")
	b.ReportMetric(float64(liveBytes)/1e6, "live-MB")
	b.ReportMetric(float64(allocatedBytes)/1e6, "added-MB")
	b.ReportMetric(100*float64(allocatedBytes)/float64(liveBytes), "added-%")
}

func readMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// measureLongestCall repeats call, a millisecond apart, and sends its longest time once ctx ends.
func measureLongestCall(ctx context.Context, b *testing.B, call func() error) <-chan time.Duration {
	result := make(chan time.Duration)
	go func() {
		var longest time.Duration
		for ctx.Err() == nil {
			start := time.Now()
			testutil.AssertNoError(b, call())
			longest = max(longest, time.Since(start))
			time.Sleep(time.Millisecond)
		}
		result <- longest
	}()
	return result
}

// BenchmarkTimerLateness sets one timer at a time in an idle group of three, and measures
// from its deadline until a waiter at one of the nodes sees its effect.
func BenchmarkTimerLateness(b *testing.B) {
	for _, storage := range []string{"memory", "synced"} {
		b.Run(storage, func(b *testing.B) {
			var services []*sessionService
			for _, config := range newConfigs(b, storage) {
				service, err := sessionCommands.Open(config, new(sessionStore))
				testutil.RequireNoError(b, err)
				defer service.Close()
				services = append(services, service)
			}
			var latenesses []time.Duration
			var entryCount uint64
			for b.Loop() {
				service := services[len(latenesses)%len(services)]
				deadline, err := service.Submit(background, loginCommand, login{Token: "a", TTL: 20*time.Millisecond + rand.N(50*time.Millisecond)})
				testutil.RequireNoError(b, err)
				entriesBefore := countEntries(service.Node())
				testutil.RequireNoError(b, service.WaitUntil(background, func(s *sessionStore) bool { return s.Users.Len() == 0 }))
				latenesses = append(latenesses, time.Since(deadline))
				entryCount += countEntries(service.Node()) - entriesBefore
			}
			slices.Sort(latenesses)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(toMilliseconds(latenesses[0]), "min-late-ms")
			b.ReportMetric(toMilliseconds(latenesses[len(latenesses)/2]), "p50-late-ms")
			b.ReportMetric(toMilliseconds(latenesses[len(latenesses)*99/100]), "p99-late-ms")
			b.ReportMetric(float64(entryCount)/float64(len(latenesses)), "entries/timer")
		})
	}
}
