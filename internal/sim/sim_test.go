package sim

import (
	"errors"
	"flag"
	"math/rand/v2"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	firstSeed   = flag.Uint64("first", 0, "the first seed")
	seedCount   = flag.Uint64("seeds", 100, "how many seeds to simulate")
	maxFailures = flag.Uint64("failures", 1, "stop after this number of failures")
	traceLines  = flag.Int("lines", 0, "how much of a failure's trace to show")
)

// Its last line is a fingerprint: a change that should not alter behaviour leaves it as it is.
func TestSeeds(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the live heap is tiny
	var startedCount, failureCount atomic.Uint64
	var mu sync.Mutex
	total := Stats{Counts: map[Counter]int{}}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := startedCount.Add(1) - 1; i < *seedCount && failureCount.Load() < *maxFailures; i = startedCount.Add(1) - 1 {
				seed := *firstSeed + i
				stats, err := Run(Options{Seed: seed, Drift: 0.05, TraceLines: *traceLines})
				if err != nil {
					failureCount.Add(1)
					t.Errorf("%v\nreplay with: go test ./internal/sim -run Seeds -first %d -seeds 1", err, seed)
				}
				mu.Lock()
				total.Hash ^= stats.Hash
				for counter, count := range stats.Counts {
					total.Counts[counter] += count
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%d seeds: %v, hash %016x", *seedCount, total.Counts, total.Hash)
	if *seedCount < 100 || t.Failed() {
		return
	}
	for _, counter := range []Counter{
		Messages, Forwarded, Resent, VoterChanges, Exclusions, Crashes, Wipes, SnapshotInstalls, FollowerReads, Repeats, Timers, Backups, BitFlips, StorageFailures,
	} {
		if total.Counts[counter] == 0 {
			t.Errorf("no run had any %s", counter)
		}
	}
}

// A faulty peer can violate any guarantee but this one.
func TestRun_CorruptFramesCauseNoPanic(t *testing.T) {
	corruptFrame := func(random *rand.Rand, frame []byte) {
		// Heartbeats are most of the frames, and the least likely to do harm.
		if isHeartbeat := frame[1] == 1; random.IntN(12) == 0 && (!isHeartbeat || random.IntN(30) == 0) {
			frame[random.IntN(min(len(frame), 200))] = byte(random.IntN(8))
		}
	}
	for seed := *firstSeed; seed < *firstSeed+*seedCount/2; seed++ {
		if _, failure := simulate(Options{Seed: seed, corruptFrame: corruptFrame}, false); failure != nil && failure.IsPanic {
			t.Fatal(failure)
		}
	}
}

func TestRun_IsDeterministic(t *testing.T) {
	for seed := range uint64(8) {
		first, firstErr := Run(Options{Seed: seed})
		second, secondErr := Run(Options{Seed: seed})
		if err := errors.Join(firstErr, secondErr); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("seed %d gave %+v and then %+v: %v", seed, first, second, err)
		}
	}
}
