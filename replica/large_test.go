//go:build !race

// These tests send too many commands to run quickly under the race detector.
// `make test-large` runs them.

package replica_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// sequenceCounter returns 1, 2, 3 and so on, and 0 only for padding.
type sequenceCounter struct {
	Last      int
	onRestore func() `replica:"-"`
}

func (t *sequenceCounter) Apply(padding string) int {
	if padding != "" {
		return 0
	}
	t.Last++
	return t.Last
}

func (t *sequenceCounter) AfterRestore() { t.onRestore() }

// slowSnapshotFS makes a restore last so long that a wait inside it gets ErrInCallback.
type slowSnapshotFS struct{ vfs.FS }

func (fs slowSnapshotFS) Open(name string) (vfs.File, error) {
	if strings.HasPrefix(name, "snap-") {
		time.Sleep(300 * time.Millisecond)
	}
	return fs.FS.Open(name)
}

func TestWait_NeverReturnsZeroResultAcrossRestores(t *testing.T) {
	const sendCount = 200_000
	runCluster(t, 3, func(c cluster) {
		c.Network.SetDelay(time.Millisecond)
		restored := make(chan struct{}, 2)
		r1 := openReplica(c, c.Config(1), new(sequenceCounter))
		openReplica(c, c.Config(2), new(sequenceCounter))
		config := c.Config(3)
		memcluster.SetFS(&config, slowSnapshotFS{c.Disk(3)})
		r3 := openReplica(c, config, &sequenceCounter{onRestore: func() {
			select {
			case restored <- struct{}{}:
				c.Network.Isolate(memcluster.Address(3)) // so that most commands stay queued
			default:
			}
		}})
		c.RequireNoError(r3.Node().WaitReady(c.ctx))
		// Replica 3 can send its first commands, but receives no acknowledgement.
		c.Network.CutOneWay(memcluster.Address(1), memcluster.Address(3))
		c.Network.CutOneWay(memcluster.Address(2), memcluster.Address(3))
		sent := make([]replica.Pending[int], sendCount)
		var sender sync.WaitGroup
		sender.Go(func() {
			for i := range sent {
				if i == sendCount/100 {
					time.Sleep(time.Second) // the rest are queued after the links have closed
				}
				var err error
				sent[i], err = r3.Send(c.ctx, "")
				c.AssertNoError(err)
			}
		})
		for restoreCount := 1; restoreCount <= 2; restoreCount++ {
			index := r1.Node().Status().Index
			c.WaitUntil("replica 1 compacts its log", func() bool {
				_, err := r1.Submit(c.ctx, addPadding.Note)
				c.RequireNoError(err)
				status := r1.Node().Status()
				return status.Dropped > index+10 && status.Index < status.Dropped+10
			})
			time.Sleep(2 * time.Second)
			c.Network.Heal()
			c.WaitUntil("replica 3 restores a snapshot", func() bool { return len(restored) == restoreCount })
			time.Sleep(2 * time.Second)
		}
		c.Network.Heal()
		sender.Wait()

		resultCount := 0
		for i, pending := range sent {
			sequence, err := pending.Wait(c.ctx)
			if err == nil && sequence == i+1 {
				resultCount++
			} else if !errors.Is(err, tomcast.ErrResultUnavailable) {
				c.Fatalf("command %d returned %d, %v", i+1, sequence, err)
			}
		}
		c.AssertEqual("some results, and not all, are available", resultCount > 0 && resultCount < sendCount, true)
		c.RequireNoError(r3.Read(c.ctx, func(state *sequenceCounter) { c.AssertEqual("commands applied", state.Last, sendCount) }))
	})
}
