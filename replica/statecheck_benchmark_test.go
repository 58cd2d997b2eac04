//go:build unix

package replica_test

import (
	"encoding/gob"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	// A digest of this many accounts takes about a thousandth of the shortest interval
	// between checks. Larger states are checked less often, and cost no greater share.
	checkedAccountCount = 5000
	// measuredInterval spans two state checks.
	measuredInterval = 4 * time.Second
)

// uncheckedLedger is a ledger whose snapshots have no digest, so that it is never compared.
type uncheckedLedger struct{ ledger }

func (l *uncheckedLedger) Snapshot() (tomcast.Snapshot, error) {
	balances := maps.Clone(l.Balances)
	return tomcast.Snapshot{Write: func(writer io.Writer) error { return gob.NewEncoder(writer).Encode(balances) }}, nil
}

func (l *uncheckedLedger) Restore(reader io.Reader) error {
	clear(l.Balances)
	return gob.NewDecoder(reader).Decode(&l.Balances)
}

func getProcessCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testutil.RequireNoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measureGroup starts three replicas in memory, passes one to measure, and closes them.
func measureGroup[S any, M interface {
	*S
	replica.Machine[transfer, transferResult]
}](b *testing.B, newState func(ledger) M, measure func(node *tomcast.Node, submit func() error) float64) float64 {
	var last *replica.Replica[S, transfer, transferResult]
	for _, config := range newConfigs(b, "memory") {
		config.SnapshotBytes = 1 << 40 // the two kinds of snapshot differ in cost
		state := ledger{Balances: map[string]int64{}}
		for i := range checkedAccountCount {
			state.Balances["account "+strconv.Itoa(i)] = int64(i)
		}
		r, err := replica.Open[S, transfer, transferResult](config, newState(state))
		testutil.RequireNoError(b, err)
		defer r.Close()
		last = r
	}
	testutil.RequireNoError(b, last.Node().WaitReady(b.Context()))
	return measure(last.Node(), func() error {
		_, err := last.Submit(background, payment)
		return err
	})
}

// compareDigestCost measures groups with and without digests alternately, one of each
// for each iteration, and reports the medians.
func compareDigestCost(b *testing.B, unit string, measure func(node *tomcast.Node, submit func() error) float64) {
	var with, without []float64
	for b.Loop() {
		with = append(with, measureGroup(b, func(l ledger) *ledger { return &l }, func(node *tomcast.Node, submit func() error) float64 {
			value := measure(node, submit)
			if node.Status().StateCheck == nil {
				b.Fatal("the group with digests compared no states")
			}
			return value
		}))
		without = append(without, measureGroup(b, func(l ledger) *uncheckedLedger { return &uncheckedLedger{l} }, measure))
	}
	slices.Sort(with)
	slices.Sort(without)
	middle := len(with) / 2
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(with[middle], unit+"-with-digests")
	b.ReportMetric(without[middle], unit+"-without")
	b.ReportMetric(100*(with[middle]/without[middle]-1), "%-added")
	b.ReportMetric(100*(without[len(without)-1]/without[0]-1), "%-spread-without")
}

// BenchmarkStateCheck_Submit gives the CPU time of all three replicas for one Submit.
func BenchmarkStateCheck_Submit(b *testing.B) {
	const callerCount = 16
	compareDigestCost(b, "cpu-ns/submit", func(_ *tomcast.Node, submit func() error) float64 {
		var submitCount atomic.Int64
		var callers sync.WaitGroup
		startCPUTime := getProcessCPUTime(b)
		deadline := time.Now().Add(measuredInterval)
		for range callerCount {
			callers.Go(func() {
				for time.Now().Before(deadline) && !b.Failed() {
					testutil.AssertNoError(b, submit())
					submitCount.Add(1)
				}
			})
		}
		callers.Wait()
		return float64(getProcessCPUTime(b)-startCPUTime) / float64(submitCount.Load())
	})
}

// BenchmarkStateCheck_Idle gives the CPU time of an idle group, and fails if it orders anything.
func BenchmarkStateCheck_Idle(b *testing.B) {
	compareDigestCost(b, "cpu-µs/s", func(node *tomcast.Node, submit func() error) float64 {
		testutil.RequireNoError(b, submit())
		time.Sleep(measuredInterval * 3 / 4) // for the check of that command
		debug.FreeOSMemory()                 // or the runtime returns that check's garbage during the measurement
		historyBytes := node.Status().HistoryBytes
		startCPUTime := getProcessCPUTime(b)
		time.Sleep(measuredInterval)
		cpuTime := getProcessCPUTime(b) - startCPUTime
		testutil.AssertEqual(b, "HistoryBytes of the idle group", node.Status().HistoryBytes, historyBytes)
		return float64(cpuTime.Microseconds()) / measuredInterval.Seconds()
	})
}
