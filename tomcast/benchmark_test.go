package tomcast_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// startBenchmarkCluster starts three nodes over loopback TCP and returns the first.
func startBenchmarkCluster(b *testing.B, storage string) *tomcast.Node {
	peers := reserveAddresses(b, 3)
	secret := []byte(transport.NewSecret())
	var nodes []*tomcast.Node
	for id := range clock.ProcessID(3) {
		cfg := tomcast.Config{ID: id + 1, Peers: peers, Deliver: func(tomcast.Message) {}}
		switch storage {
		case "tls":
			cfg.InMemory = true
			cfg.Secret = secret
		case "memory":
			cfg.InMemory = true
		case "synced":
			cfg.Dir = b.TempDir()
			cfg.Retain = 256 << 20
		}
		node, err := tomcast.Open(cfg)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { node.Close() })
		nodes = append(nodes, node)
	}
	if err := nodes[0].WaitReady(b.Context()); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	return nodes[0]
}

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s") }

func BenchmarkSend(b *testing.B) {
	for _, storage := range []string{"memory", "tls", "synced"} {
		for _, load := range []struct {
			name           string
			size, inFlight int
		}{{"16B", 16, 4096}, {"128B", 128, 4096}, {"4KiB", 4096, 4096}, {"128B-64", 128, 64}} {
			b.Run(storage+"/"+load.name, func(b *testing.B) {
				node := startBenchmarkCluster(b, storage)
				ctx := context.Background()
				payload := make([]byte, load.size)
				window := make([]tomcast.Pending, load.inFlight)
				for i := range b.N + load.inFlight {
					var err error
					slot := &window[i%load.inFlight]
					if i >= load.inFlight {
						_, err = slot.Wait(ctx)
					}
					if i < b.N && err == nil {
						*slot, err = node.Send(ctx, payload)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
				reportRate(b)
			})
		}
	}
}

func BenchmarkMulticast(b *testing.B) {
	for _, storage := range []string{"memory", "synced"} {
		for name, callers := range map[string]int{"1": 1, "256": 256} {
			b.Run(storage+"/"+name, func(b *testing.B) {
				node := startBenchmarkCluster(b, storage)
				payload := make([]byte, 128)
				runConcurrently(b, b.N, callers, func(int) error {
					_, err := node.Multicast(context.Background(), payload)
					return err
				})
				reportRate(b)
			})
			b.Run(storage+"/"+name+"/keyed", func(b *testing.B) {
				node := startBenchmarkCluster(b, storage)
				payload := make([]byte, 128)
				runConcurrently(b, b.N, callers, func(i int) error {
					_, err := node.MulticastBatch(context.Background(), tomcast.Key{Name: strconv.Itoa(i)}, payload)
					return err
				})
				reportRate(b)
			})
		}
	}
}

// BenchmarkMixedSizes sends bursts whose sizes are spread evenly over the powers
// of two, from 0 bytes to the limit.
func BenchmarkMixedSizes(b *testing.B) {
	for _, storage := range []string{"memory", "synced"} {
		b.Run(storage, func(b *testing.B) {
			node := startBenchmarkCluster(b, storage)
			payload := make([]byte, tomcast.MaxPayload)
			for random := rand.New(rand.NewPCG(1, 1)); b.Loop(); {
				for _, shift := range random.Perm(26) {
					if _, err := node.Send(b.Context(), payload[:tomcast.MaxPayload>>shift]); err != nil {
						b.Fatal(err)
					}
				}
				if _, err := node.Multicast(b.Context(), nil); err != nil {
					b.Fatal(err)
				}
			}
			b.SetBytes(2 * tomcast.MaxPayload)
		})
	}
}

// runConcurrently divides calls among callers goroutines, and waits for them.
func runConcurrently(b *testing.B, calls, callers int, call func(i int) error) {
	var workers sync.WaitGroup
	for first := range callers {
		workers.Go(func() {
			for i := first; i < calls; i += callers {
				if err := call(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
}
