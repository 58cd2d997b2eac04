//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/tomcast/driver"
	"github.com/tomcast/tomcast/bench/workload"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/tomcast"
)

// The commands that only tomcast's node has.
const (
	growState  nodeproc.Command = "grow-state"
	checkpoint nodeproc.Command = "checkpoint"
)

// node is tomcast as a [nodeproc.Node] and a [nodeproc.Extension].
type node struct {
	driver.Node
	app      *app
	stateMiB int
}

func openNode(g *workload.Group, setup nodeproc.Setup) (nodeproc.Node[tomcast.Pending], error) {
	state := g.States[setup.Node]
	application, err := newApp(state, setup.StateMiB)
	if err != nil {
		return nil, err
	}
	directory := ""
	if g.Storage != workload.Memory {
		directory = g.NodeDirectory(setup.Node)
	}
	config := application.attach(driver.Config(setup.Node, setup.Addresses, directory))
	if setup.Node >= len(setup.Addresses) {
		config.NonVoter = true
	}
	if setup.Routes != nil {
		config.Network = driver.Network{Shared: g.Network, Node: setup.Node}
	}
	if setup.HookSync && directory != "" {
		fs, err := vfs.OpenDir(directory)
		if err != nil {
			return nil, err
		}
		nodeaccess.GetOptions(&config).FS = hookedFS{fs, state.Faults}
	}
	if setup.Verbose {
		config.Logger = zap.Must(zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.AddStacktrace(zap.PanicLevel)))
	}
	opened, err := tomcast.Open(config)
	return &node{driver.Node{Node: opened}, application, setup.StateMiB}, err
}

func (n *node) WaitReady(ctx context.Context) error { return n.Node.Node.WaitReady(ctx) }

func (n *node) Read() error { return n.Node.Node.Barrier(context.Background()) }

func (n *node) Execute(ctx context.Context, command nodeproc.Command) (messageCount uint64, err error) {
	switch command {
	case checkpoint:
		return 0, n.Node.Node.Checkpoint(ctx)
	case growState:
		for range n.stateMiB {
			if _, err := n.Node.Node.Multicast(ctx, growMessage); err != nil {
				return 0, err
			}
		}
		return uint64(n.stateMiB), nil
	}
	return 0, fmt.Errorf("unknown command %q", command)
}

func (n *node) AddToSample(s *nodeproc.Sample) error {
	n.app.addToSample(s)
	s.SnapshotIndex = n.Node.Node.Status().SnapshotIndex
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(status)) {
		var kib int
		if _, err := fmt.Sscanf(line, "VmRSS: %d", &kib); err == nil {
			s.ResidentMiB = kib >> 10
		} else if _, err := fmt.Sscanf(line, "VmHWM: %d", &kib); err == nil {
			s.PeakMiB = kib >> 10
		}
	}
	return n.Node.Node.Err()
}

// hookedFS injects the sync delay into every sync of a file.
type hookedFS struct {
	vfs.FS
	faults *workload.Faults
}

func (fs hookedFS) Create(name string) (vfs.File, error) { return fs.wrapFile(fs.FS.Create(name)) }
func (fs hookedFS) Open(name string) (vfs.File, error)   { return fs.wrapFile(fs.FS.Open(name)) }

func (fs hookedFS) wrapFile(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return hookedFile{file, fs.faults}, nil
}

type hookedFile struct {
	vfs.File
	faults *workload.Faults
}

func (f hookedFile) Sync() error {
	f.faults.BeforeSync()
	return f.File.Sync()
}
