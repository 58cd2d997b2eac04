package tomcast

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/mesh"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/vfs"
)

// minGeneratedID is the lowest ID that a node chooses for itself, far above any
// that an operator would assign.
const minGeneratedID = 1 << 30

func (n *Node) openMesh(incarnation uint64) (err error) {
	cfg := &n.cfg
	isLeaf := cfg.mode() != wire.ModeVoter
	n.mesh, err = mesh.Open(mesh.Config{
		ID: cfg.ID, Incarnation: incarnation, Application: cfg.Application,
		Listen: cfg.Listen, Advertise: cfg.Advertise, Peers: cfg.Peers, Leaf: isLeaf, DialOnly: isLeaf && cfg.Listen == "",
		Network: cfg.Network, Secret: cfg.Secret, TLS: cfg.TLS, Timeout: cfg.Timeout, Logger: cfg.Logger,
		MinVersion: wire.MinVersion, MaxVersion: wire.MaxVersion, Handler: meshHandler{n},
	})
	return explainMeshError(err)
}

func (n *Node) openDriver(incarnation uint64) (err error) {
	cfg, random := &n.cfg, newRand()
	n.fs, err = cfg.openFS()
	if err != nil {
		return err
	}
	opened, err := driver.Open(driver.Config{
		ID: cmp.Or(cfg.ID, clock.ProcessID(minGeneratedID+random.Uint32N(minGeneratedID))),
		Engine: engine.Config{
			Incarnation: incarnation, ConfiguredPeers: cfg.peerIDs(), Mode: cfg.mode(), InMemory: cfg.InMemory,
			Rule: cfg.rule(), AppVersion: cfg.AppVersion, Timeout: cfg.Timeout, WindowBytes: windowBytes,
			CheckpointBytes: uint64(cfg.SnapshotBytes), CheckpointInterval: cfg.RetainAge / 8,
			Capabilities: nodeaccess.GetOptions(cfg).Capabilities, UnixMicros: cfg.getUnixMicros, Rand: random, Trace: cfg.Trace,
		},
		FS: n.fs, StoreOptions: cfg.buildStoreOptions(), MayQuarantine: cfg.hasOtherPeers(), CheckStore: cfg.checkStoreOwner,
		RetainBytes: uint64(cfg.Retain), RetainAge: cfg.RetainAge, MaxFetchBytes: maxFetchBytes,
		Application: cfg.application(), Metrics: n.metrics, Host: &n.scheduler,
	})
	if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrFormat) || errors.Is(err, ErrStorage) {
		return fmt.Errorf("opening %s: %w", cfg.Dir, err)
	}
	if err != nil {
		return err
	}
	n.driver = opened
	if cfg.ID == 0 {
		n.setID(opened.ID())
	}
	return nil
}

func (c *Config) application() driver.Application {
	app := driver.Application{
		Restore: c.Restore, NextDeadline: c.NextDeadline, OnTimer: c.OnTimer,
		AppliedIndex: c.Applied, BootstrappedMicros: driver.TimeToMicros(c.AppliedFrom), CheckGap: c.checkGap,
	}
	if deliver := c.Deliver; deliver != nil {
		app.Deliver = func(message *driver.Message) { deliver(Message(*message)) }
	}
	if c.OnView != nil {
		app.OnView = func(view membership.View, groupTime time.Time) {
			public := toPublicView(view)
			public.GroupTime = groupTime
			c.OnView(public)
		}
	}
	if c.Snapshot != nil {
		app.Snapshot = func() (driver.Snapshot, error) {
			snapshot, err := c.Snapshot()
			return driver.Snapshot(snapshot), err
		}
	}
	return app
}

func (c *Config) checkGap(after, resume uint64) error {
	if c.Deliver == nil || c.AcceptGaps {
		return nil
	}
	return fmt.Errorf("%w; give every node Snapshot and Restore, or this one a copy of the state that is at least that new",
		&DroppedError{After: after, Resume: resume})
}

func (c *Config) openFS() (vfs.FS, error) {
	if c.InMemory {
		return vfs.NewMem(), nil
	}
	if fs := nodeaccess.GetOptions(c).FS; fs != nil {
		return fs, nil
	}
	dir, err := vfs.OpenDir(c.Dir)
	if err != nil {
		return nil, newConfigError("Dir", "%w: give each node a writable directory of its own", err)
	}
	return dir, nil
}

func (c *Config) hasOtherPeers() bool {
	_, isListed := c.Peers[c.ID]
	return len(c.Peers) > 1 || !isListed
}

// checkStoreOwner refuses the store of another node, application or role.
func (c *Config) checkStoreOwner(recovered *logstore.Recovered) error {
	self := recovered.State.Self
	switch {
	case c.ID != 0 && self.Process != c.ID:
		return newConfigError("Dir", "%s belongs to node %d, not %d: correct ID, or use another directory", c.Dir, self.Process, c.ID)
	case recovered.Application != c.Application:
		return newConfigError("Dir", "%s belongs to the application %+q, not %+q: run that, or use another directory", c.Dir, recovered.Application, c.Application)
	case c.mode() != wire.ModeVoter && recovered.State.Installed.Voters.Has(self):
		field := "NonVoter"
		if c.Observer {
			field = "Observer"
		}
		return newConfigError(field, "%s is a voter's: remove node %d from the group, then start it with an empty directory", c.Dir, self.Process)
	}
	return nil
}

// explainMeshError names the field behind an error from the network.
func explainMeshError(err error) error {
	switch {
	case errors.Is(err, mesh.ErrNeedSecret), errors.Is(err, mesh.ErrShortSecret):
		return newConfigError("Secret", "%w: make one with `tomcast keygen` or transport.NewSecret, and give it to every node", err)
	case errors.Is(err, mesh.ErrTLS):
		return newConfigError("TLS", "%w", err)
	case errors.Is(err, mesh.ErrAdvertise):
		return newConfigError("Advertise", "%w", err)
	case errors.Is(err, mesh.ErrListen):
		return newConfigError("Listen", "%w: stop what holds the port, or set Listen (or this node's entry in Peers) to a free address of this machine", err)
	}
	return err
}
