package replica_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

type (
	ledger   struct{ Balances map[string]int64 }
	transfer struct {
		From, To string
		Amount   int64
	}
	transferResult struct {
		Done    bool
		Balance int64
	}
	ledgerReplica = replica.Replica[ledger, transfer, transferResult]
)

func (l *ledger) Apply(t transfer) transferResult {
	l.Balances[t.From] -= t.Amount
	l.Balances[t.To] += t.Amount
	return transferResult{true, l.Balances[t.From]}
}

// newConfigs describes three nodes on loopback TCP.
func newConfigs(b *testing.B, storage string) (configs []tomcast.Config) {
	peers := map[clock.ProcessID]string{}
	for id := clock.ProcessID(1); id <= 3; id++ {
		peers[id] = testutil.ReserveAddress(b)
		config := tomcast.Config{ID: id, Peers: peers, InMemory: storage == "memory"}
		if !config.InMemory {
			config.Dir = b.TempDir()
		}
		configs = append(configs, config)
	}
	return configs
}

func openLedger(b *testing.B, config tomcast.Config, accountCount int) *ledgerReplica {
	state := &ledger{Balances: map[string]int64{}}
	for i := range accountCount {
		state.Balances["account "+strconv.Itoa(i)] = int64(i)
	}
	r, err := replica.Open(config, state)
	testutil.RequireNoError(b, err)
	b.Cleanup(func() { r.Close() })
	return r
}

func startLedgers(b *testing.B, storage string) (r *ledgerReplica) {
	for _, config := range newConfigs(b, storage) {
		r = openLedger(b, config, 0)
	}
	testutil.RequireNoError(b, r.Node().WaitReady(b.Context()))
	return r
}

// measureCalls shares b.N calls among 1 and 256 goroutines, in memory and on disk.
func measureCalls[T any](b *testing.B, start func(*testing.B, string) T, call func(target T, i int) error) {
	for _, storage := range []string{"memory", "synced"} {
		for _, callerCount := range []int{1, 256} {
			b.Run(fmt.Sprint(storage, "/", callerCount), func(b *testing.B) {
				target := start(b, storage)
				b.ReportAllocs()
				b.ResetTimer()
				var callerGroup sync.WaitGroup
				for first := range callerCount {
					callerGroup.Go(func() {
						for i := first; i < b.N; i += callerCount {
							if err := call(target, i); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				callerGroup.Wait()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
			})
		}
	}
}

var (
	background = context.Background()
	payment    = transfer{"alice", "bob", 1250}
)

// BenchmarkBareNode is the layer beneath Submit, with messages of the same size.
func BenchmarkBareNode(b *testing.B) {
	payload := make([]byte, 42)
	measureCalls(b, func(b *testing.B, storage string) (last *tomcast.Node) {
		for _, config := range newConfigs(b, storage) {
			config.Deliver = func(tomcast.Message) {}
			node, err := tomcast.Open(config)
			testutil.RequireNoError(b, err)
			b.Cleanup(func() { node.Close() })
			last = node
		}
		testutil.RequireNoError(b, last.WaitReady(b.Context()))
		return last
	}, func(node *tomcast.Node, _ int) error {
		_, err := node.Multicast(background, payload)
		return err
	})
}

func BenchmarkSubmit(b *testing.B) {
	measureCalls(b, startLedgers, func(r *ledgerReplica, _ int) error {
		_, err := r.Submit(background, payment)
		return err
	})
}

func BenchmarkSubmitOnce(b *testing.B) {
	measureCalls(b, startLedgers, func(r *ledgerReplica, i int) error {
		_, err := r.SubmitOnce(background, tomcast.Key{Name: strconv.Itoa(i)}, payment)
		return err
	})
}

func BenchmarkRead(b *testing.B) {
	measureCalls(b, startLedgers, func(r *ledgerReplica, _ int) error { return r.Read(background, func(*ledger) {}) })
}

func BenchmarkSend(b *testing.B) {
	r := startLedgers(b, "memory")
	window := make([]replica.Pending[transferResult], 4096)
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N + len(window) {
		var err error
		slot := &window[i%len(window)]
		if i >= len(window) {
			_, err = slot.Wait(background)
		}
		if i < b.N && err == nil {
			*slot, err = r.Send(background, payment)
		}
		testutil.RequireNoError(b, err)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}

// BenchmarkSnapshot times a whole snapshot of plain state, and a restart from it.
func BenchmarkSnapshot(b *testing.B) {
	for _, accountCount := range []int{1000, 100_000, 1_000_000} {
		startSingleNode := func(b *testing.B) (tomcast.Config, *ledgerReplica) {
			config := tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "127.0.0.1:0"}, Dir: b.TempDir()}
			r := openLedger(b, config, accountCount)
			testutil.RequireNoError(b, r.Node().Checkpoint(background))
			return config, r
		}
		b.Run(fmt.Sprint("save/", accountCount), func(b *testing.B) {
			_, r := startSingleNode(b)
			for b.Loop() {
				testutil.RequireNoError(b, r.Node().Checkpoint(background))
			}
		})
		b.Run(fmt.Sprint("restart/", accountCount), func(b *testing.B) {
			config, r := startSingleNode(b)
			for b.Loop() {
				testutil.RequireNoError(b, r.Close())
				r = openLedger(b, config, 0)
				testutil.RequireNoError(b, r.Read(background, func(l *ledger) {
					if len(l.Balances) != accountCount {
						b.Errorf("restored %d accounts", len(l.Balances))
					}
				}))
			}
		})
	}
}
