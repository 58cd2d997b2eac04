//go:build !race

// These tests move too much data to run quickly under the race detector.
// `make test-large` runs them.

package tomcast_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

func TestKey_RetryBeyondWindowReturnsErrKeyExpired(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		c.idle.Store(true)
		n := c.open(1, withInMemory, withoutSnapshots, func(config *tomcast.Config) { config.Deliver = nil })
		first, err := n.Multicast(c.WaitContext(), nil)
		c.RequireNoError(err)
		key := tomcast.Key{Name: "rent", Since: first.Index}
		sendWithKey := func(key tomcast.Key) (tomcast.Receipt, error) {
			return n.MulticastBatch(context.Background(), key, nil)
		}
		_, err = sendWithKey(key)
		c.RequireNoError(err)
		var keys atomic.Int64
		var senders sync.WaitGroup
		for range 64 {
			senders.Go(func() {
				for k := keys.Add(1); k < tomcast.KeyWindow; k = keys.Add(1) {
					if _, err := sendWithKey(tomcast.Key{Name: strconv.FormatInt(k, 10)}); err != nil {
						c.Error(err)
					}
				}
			})
		}
		senders.Wait()
		receipt, err := sendWithKey(key)
		c.AssertEqual("retry of the oldest key in the window", []any{receipt.Index, receipt.Repeat, err}, []any{2, true, nil})
		time.Sleep(tomcast.DefaultKeyTTL + 2*time.Second)
		_, err = sendWithKey(tomcast.Key{Name: "one more"})
		c.RequireNoError(err)
		_, err = sendWithKey(key)
		c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown, tomcast.ErrKeyExpired)
	})
}

func TestViewChange_DoesNotWaitForLaggingNodeAfterOutage(t *testing.T) {
	runClusterVariants(t, 3, map[string]bool{"donor stays connected": false, "donor is isolated": true}, func(c *cluster, isolatesDonor bool) {
		c.idle.Store(true)
		c.addOptions(withInMemory, func(config *tomcast.Config) { config.Deliver = func(tomcast.Message) {} }, withoutSnapshots, withRetain(1<<30))
		c.start(1, 2, 3)
		n := c.nodes[1]
		payload := make([]byte, 4<<20)
		c.RequireNoError(n.WaitReady(c.WaitContext()))
		c.Network.Isolate(memcluster.Address(3))
		for range 9 {
			_, err := n.Multicast(c.WaitContext(), payload)
			c.RequireNoError(err)
		}
		for _, donor := range []processID{1, 2} {
			c.Network.Shape(memcluster.Address(donor), memcluster.Address(3), transport.Link{BytesPerSecond: 100 << 10})
		}
		c.Network.Heal()
		time.Sleep(2 * failureTimeout)
		isolated := c.nodes[3].Status().CatchUp.From
		if !isolatesDonor {
			isolated = 3 - isolated
		}
		c.Network.Isolate(memcluster.Address(isolated))
		time.Sleep(3 * failureTimeout)
		c.Network.Heal()
		_, err := n.Multicast(c.ContextWithTimeout(10*failureTimeout), nil)
		c.RequireNoError(err)
	})
}

// hookedFS calls beforeOpen before a snapshot is opened.
type hookedFS struct {
	vfs.FS
	beforeOpen func()
}

func (w hookedFS) Open(name string) (vfs.File, error) {
	if strings.HasPrefix(name, "snap-") {
		w.beforeOpen()
	}
	return w.FS.Open(name)
}

func TestCatchUp_SwitchesDonorWhenDiskHangs(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.snapshotPadding = 4<<20 + 8 // two chunks
		hang, _ := c.newGate()
		var chunkCount atomic.Int32
		disk := hookedFS{c.Disk(1), func() {
			if chunkCount.Add(1) == 2 {
				c.BeforeSync(1, hang)
				hang()
			}
		}}
		c.open(1, func(config *tomcast.Config) { memcluster.SetFS(config, disk) })
		c.startAll()
		c.compact(1, 2, 3)
		for _, other := range []processID{2, 3} {
			c.DelayLink(other, 4, failureTimeout/10) // so that node 1 becomes the donor
		}
		c.RequireNoError(c.open(4, asObserver).WaitReady(c.ContextWithTimeout(12 * failureTimeout)))
		c.AssertEqual("chunks requested from node 1", chunkCount.Load(), 2)
	})
}
