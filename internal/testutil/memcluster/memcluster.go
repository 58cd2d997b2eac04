// Package memcluster is the environment of an in-process test cluster: a fake
// clock, an in-memory network and one disk for each node, with fault injection.
// A test passes [Cluster.Config] to tomcast.Open, replica.Open or lock.Open.
package memcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// ErrPowerLoss is the error of a disk operation after [Cluster.Crash].
var ErrPowerLoss = errors.New("simulated power loss")

// Cluster outlives the nodes that run in it. Only the test's goroutine may
// change its fields or call the methods that concern disks.
type Cluster struct {
	testutil.Checker
	// Network is nil in a cluster from [New], whose nodes use TCP.
	Network *transport.Memory
	// Peers becomes Config.Peers of the nodes that are opened from now on.
	Peers map[clock.ProcessID]string

	disks         map[clock.ProcessID]*vfs.Mem
	rootDirectory string // empty unless UseDirectories was called
}

// New returns a cluster on real time and TCP, without peers.
func New(t testing.TB) *Cluster {
	return &Cluster{
		Checker: testutil.Checker{TB: t},
		Peers:   map[clock.ProcessID]string{},
		disks:   map[clock.ProcessID]*vfs.Mem{},
	}
}

// Run runs test in a synctest bubble, with nodes 1 to size as the peers and no
// network delay. It fails if a goroutine outlives the test's cleanup.
func Run(t *testing.T, size int, test func(*Cluster)) {
	// On fake time a second core only spins, which costs 50% more CPU time.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		c := New(t)
		c.Network = transport.NewMemory()
		c.Peers = Addresses(size)
		test(c)
	})
}

// Address returns a node's address on the in-memory network. Nothing binds it on the host.
func Address(id clock.ProcessID) string { return fmt.Sprintf("127.0.0.1:%d", 7000+id) }

// Addresses returns a new map of the addresses of nodes 1 to size.
func Addresses(size int) map[clock.ProcessID]string {
	peers := map[clock.ProcessID]string{}
	for id := clock.ProcessID(1); int(id) <= size; id++ {
		peers[id] = Address(id)
	}
	return peers
}

// Config returns a node's configuration. Each call for one id selects the same storage.
func (c *Cluster) Config(id clock.ProcessID) tomcast.Config {
	config := tomcast.Config{ID: id, Peers: c.Peers, Dir: c.Directory(id)}
	if c.Network != nil {
		config.Network = c.Network
		config.Listen = Address(id)
	}
	if c.rootDirectory == "" {
		SetFS(&config, c.Disk(id))
	}
	return config
}

// SetFS makes a node store its files on fs.
func SetFS(config *tomcast.Config, fs vfs.FS) {
	config.Dir = "test"
	config.InMemory = false
	nodeaccess.GetOptions(config).FS = fs
}

// SetInMemory replaces the storage in config with Config.InMemory.
func SetInMemory(config *tomcast.Config) {
	config.Dir = ""
	config.InMemory = true
	nodeaccess.GetOptions(config).FS = nil
}

// UseDirectories gives the nodes that are opened from now on real directories
// instead of in-memory disks. Inspect, Restore and Recover need them.
func (c *Cluster) UseDirectories() { c.rootDirectory = c.TempDir() }

// Directory returns a node's data directory, after [Cluster.UseDirectories].
func (c *Cluster) Directory(id clock.ProcessID) string {
	return filepath.Join(c.rootDirectory, fmt.Sprint(id))
}

// Disk returns a node's in-memory disk, which it creates on first use.
func (c *Cluster) Disk(id clock.ProcessID) *vfs.Mem {
	if c.disks[id] == nil {
		c.disks[id] = vfs.NewMem()
	}
	return c.disks[id]
}

// SetDisk replaces the in-memory disk of a stopped node.
func (c *Cluster) SetDisk(id clock.ProcessID, disk *vfs.Mem) { c.disks[id] = disk }

// Wipe deletes the storage of stopped nodes.
func (c *Cluster) Wipe(ids ...clock.ProcessID) {
	for _, id := range ids {
		delete(c.disks, id)
		if c.rootDirectory != "" {
			c.RequireNoError(os.RemoveAll(c.Directory(id)))
		}
	}
}

// BeforeSync calls hook before each sync of a file on a node's in-memory disk.
// It replaces the disk's previous fault.
func (c *Cluster) BeforeSync(id clock.ProcessID, hook func()) {
	c.Disk(id).SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			hook()
		}
		return nil
	})
}

// Crash simulates a simultaneous power loss at the given nodes, and closes them.
// Their in-memory disks keep only what was synced.
func (c *Cluster) Crash(nodes ...*tomcast.Node) {
	ids := make([]clock.ProcessID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.Status().ID
	}
	for i, id := range ids {
		c.Disk(id).SetFault(func(vfs.Op, string) error { return ErrPowerLoss })
		c.Network.Crash(Address(id))
		nodeaccess.GetInternals(nodes[i]).Driver.Stop(tomcast.ErrClosed)
	}
	for i, id := range ids {
		_ = nodes[i].Close() // reports the failed disk
		c.disks[id] = c.disks[id].PowerCut(nil)
	}
}

// Partition cuts every link between a node in left and a node in right.
func (c *Cluster) Partition(left, right []clock.ProcessID) {
	for _, a := range left {
		for _, b := range right {
			c.Network.Cut(Address(a), Address(b))
		}
	}
}

// DelayLink sets the delay from node a to node b, and removes any rate limit.
func (c *Cluster) DelayLink(a, b clock.ProcessID, delay time.Duration) {
	c.Network.Shape(Address(a), Address(b), transport.Link{Delay: delay})
}
