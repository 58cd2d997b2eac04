package tomcast_test

import (
	"bytes"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// opaqueNetwork hides that a network is in memory, so that TCP address validation applies.
type opaqueNetwork struct{ transport.Network }

func withPeer(i processID, address string) option {
	return func(config *tomcast.Config) { config.Peers[i] = address }
}

func TestOpen_InvalidConfigNamesFieldAndFix(t *testing.T) {
	type invalidConfig struct {
		modify     option
		field, fix string
	}
	runClusterVariants(t, 3, map[string]invalidConfig{
		"ID 0":              {func(config *tomcast.Config) { config.ID = 0 }, "ID", "number the nodes from 1"},
		"peer 0":            {withPeer(0, memcluster.Address(9)), "Peers", "number the nodes from 1"},
		"no peers":          {withPeers(nil), "Peers", "list each node's address"},
		"not listed":        {func(config *tomcast.Config) { config.ID, config.Listen = 4, "" }, "Peers", "no entry for ID 4: add one"},
		"too many voters":   {withPeers(memcluster.Addresses(tomcast.MaxVoters + 1)), "Peers", "list at most"},
		"duplicate address": {withPeer(3, memcluster.Address(2)), "Peers", "nodes 2 and 3 share the address " + memcluster.Address(2) + ": give each its own"},
		"no port":           {withPeer(2, "127.0.0.1"), "Peers", "write host:port"},
		"empty port":        {withPeer(2, "127.0.0.1:"), "Peers", "write host:port"},
		"port too high":     {withPeer(2, "127.0.0.1:70002"), "Peers", "write host:port"},
		"trailing blank":    {withPeer(2, memcluster.Address(2)+"\r"), "Peers", "write host:port"},
		"leading blank":     {withPeer(2, " "+memcluster.Address(2)), "Peers", "write host:port"},
		"URL":               {withPeer(2, "tcp://"+memcluster.Address(2)), "Peers", "write host:port"},
		"bare IPv6":         {withPeer(2, "::1:7002"), "Peers", "[host]:port"},
		"no storage":        {func(config *tomcast.Config) { config.Dir = "" }, "Dir", "set Dir to a directory, or InMemory"},
		"both storages":     {func(config *tomcast.Config) { config.InMemory = true }, "InMemory", "choose one"},
		"no Restore":        {func(config *tomcast.Config) { config.Restore = nil }, "Snapshot", "set both or neither"},
		"negative Retain":   {withRetain(-1), "Retain", "give a size in bytes"},
		"negative interval": {func(config *tomcast.Config) { config.SnapshotBytes = -1 }, "SnapshotBytes", "give a size in bytes"},
		"unitless Timeout":  {func(config *tomcast.Config) { config.Timeout = 500 }, "Timeout", "give at least 10ms"},
		"negative Timeout":  {func(config *tomcast.Config) { config.Timeout = -time.Second }, "Timeout", "give at least 10ms"},
		"no secret": {func(config *tomcast.Config) {
			config.Network, config.Listen, config.Peers = nil, ":0", memcluster.Addresses(1)
		}, "Secret", "tomcast keygen"},
		"short secret":   {func(config *tomcast.Config) { config.Secret = []byte("password") }, "Secret", "keygen"},
		"no certificate": {func(config *tomcast.Config) { config.TLS = new(tls.Config) }, "TLS", "set Certificates"},
	}, func(c *cluster, test invalidConfig) {
		c.addOptions(func(config *tomcast.Config) { config.Network = opaqueNetwork{c.Network} })
		_, err := c.tryOpen(1, withPeers(memcluster.Addresses(3)), test.modify)
		c.AssertErrorIs(err, tomcast.ErrConfig)
		c.AssertContains(err, ": "+test.field+": ", test.fix)
		if err != nil {
			c.start(1) // the failed Open has released its resources
		}
	})
}

func TestOpen_ReportsPortInUse(t *testing.T) {
	c := testutil.Checker{TB: t}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	c.RequireNoError(err)
	defer l.Close()
	_, err = tomcast.Open(tomcast.Config{ID: 1, Peers: map[processID]string{1: l.Addr().String()}, InMemory: true})
	c.AssertErrorIs(err, tomcast.ErrConfig)
	c.AssertContains(err, ": Listen: ", l.Addr().String(), "stop what holds the port")
}

func TestOpen_RejectsWrongDirectory(t *testing.T) {
	runCluster(t, 2, func(c *cluster) {
		c.UseDirectories()
		c.startAll()
		assertOpenFails := func(i processID, dir string, options ...option) error {
			_, err := c.tryOpen(i, append(options, func(config *tomcast.Config) { config.Dir = dir })...)
			c.AssertErrorIs(err, tomcast.ErrConfig)
			c.AssertContains(err, dir)
			return err
		}
		c.stop(2)
		c.AssertErrorIs(assertOpenFails(2, c.Directory(1)), tomcast.ErrLocked)
		c.stop(1)
		c.AssertContains(assertOpenFails(2, c.Directory(1)), ": Dir: ", "belongs to node 1, not 2", "correct ID")
		c.AssertContains(assertOpenFails(1, c.Directory(1), asObserver), ": Observer: ", "remove node 1")
		file := filepath.Join(c.TempDir(), "file")
		c.RequireNoError(os.WriteFile(file, nil, 0o600))
		c.AssertContains(assertOpenFails(1, file), ": Dir: ", "writable directory")
		c.startAll()
	})
}

func TestApplication_IsStoredInDirectoryAndBackup(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		c.UseDirectories()
		withApplication := func(name string) option { return func(config *tomcast.Config) { config.Application = name } }
		assertOpensOnlyForOrders := func() {
			_, err := c.tryOpen(1, withApplication("stock"))
			c.AssertErrorIs(err, tomcast.ErrConfig)
			c.AssertContains(err, ": Dir: ", `belongs to the application "orders", not "stock"`)
			c.open(1, withApplication("orders"))
			c.waitForView(1)
		}
		c.open(1, withApplication("orders"))
		c.waitForView(1)
		c.stop(1)
		assertOpensOnlyForOrders()

		var backup bytes.Buffer
		_, err := c.nodes[1].Backup(&backup)
		c.RequireNoError(err)
		c.stop(1)
		c.Wipe(1)
		_, err = tomcast.Restore(c.Directory(1), 0, &backup)
		c.RequireNoError(err)
		_, err = tomcast.Recover(c.Directory(1))
		c.RequireNoError(err)
		assertOpensOnlyForOrders()
	})
}

func TestDirectory_KeepsUnrelatedFiles(t *testing.T) {
	runClusterVariants(t, 1, map[string]func(*cluster){
		"Open": func(c *cluster) { c.startAll() },
		"Inspect": func(c *cluster) {
			_, err := tomcast.Inspect(c.Directory(1))
			c.AssertContains(err, "holds no tomcast data")
		},
	}, func(c *cluster, access func(*cluster)) {
		c.UseDirectories()
		files := fstest.MapFS{"tmp-notes.txt": {}, "spare-keys": {}, "snap-shot.png": {}, "log-2026.txt": {}, "superseded-plan": {}}
		c.RequireNoError(os.CopyFS(c.Directory(1), files))
		defer func() {
			for name := range files {
				_, err := os.Stat(filepath.Join(c.Directory(1), name))
				c.AssertNoError(err)
			}
		}()
		access(c)
	})
}

func TestApplication_MismatchedPeerIsRejected(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.stop(3)
		c.Wipe(3)
		c.open(3, func(config *tomcast.Config) { config.Application = "other" })
		c.requireNoView([]processID{3})
		c.AssertContains(c.getPeerStatus(3, 1).Problem, `"other"`)
		c.waitForView(1, 2)
	})
}
