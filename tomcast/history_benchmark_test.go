package tomcast_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// BenchmarkHistory times each operation that transfers a complete history, beside a copy of its files.
func BenchmarkHistory(b *testing.B) {
	for _, log := range []struct {
		name        string
		count, size int
		perUpdate   int
	}{
		{"100MB-batched", 800_000, 128, 500},
		{"1GB-batched", 8_000_000, 128, 500},
		{"1GB-4MiB", 250, 4 << 20, 1},
		{"50k-single", 50_000, 128, 1},
		{"500k-single", 500_000, 128, 1},
	} {
		b.Run(log.name, func(b *testing.B) {
			h := historyBench{b, b.TempDir(), reserveAddresses(b, 1)[1], uint64(log.count)}
			node := h.open(b, 1, h.dir, nil)
			batch := make([][]byte, log.perUpdate)
			for i := range batch {
				batch[i] = make([]byte, log.size)
			}
			runConcurrently(b, log.count/log.perUpdate, min(256, 1+8<<20/log.size/log.perUpdate), func(int) error {
				_, err := node.MulticastBatch(b.Context(), tomcast.Key{}, batch...)
				return err
			})
			testutil.RequireNoError(h, node.Close())
			h.runAllJobs()
		})
	}
}

type historyBench struct {
	*testing.B
	dir, address string
	count        uint64
}

func reserveAddresses(b *testing.B, count clock.ProcessID) map[clock.ProcessID]string {
	peers := map[clock.ProcessID]string{}
	for id := range count {
		peers[id+1] = testutil.ReserveAddress(b)
	}
	return peers
}

// open starts the only voter if id is 1, and otherwise an observer. If done is set, it is closed at the last message.
func (h historyBench) open(b *testing.B, id clock.ProcessID, dir string, done chan struct{}) *tomcast.Node {
	cfg := tomcast.Config{ID: id, Peers: map[clock.ProcessID]string{1: h.address}, Dir: dir}
	if id != 1 {
		cfg.Listen = "127.0.0.1:0"
		cfg.Observer = true
	}
	if done != nil {
		cfg.Deliver = func(m tomcast.Message) {
			if m.Index == h.count {
				close(done)
			}
		}
	}
	node, err := tomcast.Open(cfg)
	testutil.RequireNoError(h, err)
	b.Cleanup(func() { node.Close() })
	return node
}

// runJob benchmarks job in a new directory each time.
func (h historyBench) runJob(name string, job func(b *testing.B, scratch string)) {
	h.Run(name, func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			scratch := filepath.Join(h.dir, "scratch")
			testutil.RequireNoError(h, errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)))
			b.StartTimer()
			job(b, scratch)
		}
	})
}

func writeFile(name string, write func(io.Writer) error) error {
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Sync(), f.Close())
}

func (h historyBench) runAllJobs() {
	h.runJob("copy", func(_ *testing.B, scratch string) {
		names, err := filepath.Glob(filepath.Join(h.dir, "log-*"))
		testutil.RequireNoError(h, err)
		for i, name := range names {
			from, err := os.Open(name)
			testutil.RequireNoError(h, err)
			testutil.RequireNoError(h, writeFile(filepath.Join(scratch, fmt.Sprint(i)), func(w io.Writer) error {
				_, err := io.Copy(w, from)
				return errors.Join(err, from.Close())
			}))
		}
	})
	h.runJob("replay", func(b *testing.B, _ string) {
		done := make(chan struct{})
		node := h.open(b, 1, h.dir, done)
		<-done
		testutil.RequireNoError(h, node.Close())
	})
	node := h.open(h.B, 1, h.dir, nil)
	backup := filepath.Join(h.TempDir(), "backup")
	testutil.RequireNoError(h, node.WaitReady(h.Context()))
	h.runJob("catch-up", func(b *testing.B, scratch string) {
		done := make(chan struct{})
		observer := h.open(b, 2, scratch, done)
		<-done
		testutil.RequireNoError(h, observer.Close())
	})
	h.runJob("backup", func(*testing.B, string) {
		testutil.RequireNoError(h, writeFile(backup, func(w io.Writer) error {
			_, err := node.Backup(w)
			return err
		}))
	})
	h.runJob("restore-recover", func(_ *testing.B, scratch string) {
		f, err := os.Open(backup)
		testutil.RequireNoError(h, err)
		_, err = tomcast.Restore(scratch, 0, f)
		testutil.RequireNoError(h, errors.Join(err, f.Close()))
		_, err = tomcast.Recover(scratch)
		testutil.RequireNoError(h, err)
	})
}
