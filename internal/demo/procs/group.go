// Package procs runs a group of nodes as child processes of this executable, and injects
// process and network faults.
//
// The parent calls each child by RPC over its standard input and output. When that input
// closes, the child removes the group's files and exits, so nothing is left behind
// however the parent terminates.
package procs

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/procgroup"
	"github.com/tomcast/tomcast/transport"
)

// ErrExited means that a call failed because its process has exited.
var ErrExited = errors.New("it has exited")

// Options describes a group.
type Options struct {
	// Args makes this program call [Serve].
	Args []string
	// Mode is passed to each child's [App].
	Mode string
	Size int
	// OnDisk gives each node a temporary directory.
	OnDisk bool
}

// Group is a set of child processes, with IDs from 1. [Call], IDs and PID are safe for
// concurrent use, but only one goroutine at a time may call the other methods.
type Group struct {
	args     []string
	settings Settings
	children []atomic.Pointer[child]
}

type child struct {
	process *os.Process
	client  *rpc.Client
	stderr  bytes.Buffer
	exited  chan struct{}
	exitErr error
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Start starts the processes and opens their nodes, on free loopback ports.
func Start(ctx context.Context, options Options) (*Group, error) {
	g := &Group{args: options.Args, children: make([]atomic.Pointer[child], options.Size)}
	g.settings = Settings{Mode: options.Mode, Peers: map[clock.ProcessID]string{}, Secret: transport.NewSecret()}
	if options.OnDisk {
		// The children create it, so it never exists without one to remove it.
		g.settings.Root = filepath.Join(os.TempDir(), "tomcast-demo-"+rand.Text())
	}
	for _, step := range []func(context.Context, clock.ProcessID) error{g.startProcess, g.openNode} {
		for _, id := range g.IDs() {
			if err := step(ctx, id); err != nil {
				return nil, errors.Join(err, g.Close())
			}
		}
	}
	return g, nil
}

// IDs lists the processes, dead or alive.
func (g *Group) IDs() []clock.ProcessID {
	ids := make([]clock.ProcessID, len(g.children))
	for i := range ids {
		ids[i] = clock.ProcessID(i + 1)
	}
	return ids
}

func (g *Group) child(id clock.ProcessID) *child { return g.children[id-1].Load() }

// PID returns the system's ID for a process.
func (g *Group) PID(id clock.ProcessID) int { return g.child(id).process.Pid }

func (g *Group) startProcess(ctx context.Context, id clock.ProcessID) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c, cmd := &child{exited: make(chan struct{})}, exec.Command(self, g.args...)
	cmd.Stderr = &c.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := procgroup.Start(cmd, procgroup.ResumeOnParentExit); err != nil {
		return err
	}
	c.process, c.client = cmd.Process, rpc.NewClient(pipes{out, in})
	go func() {
		c.exitErr = cmd.Wait()
		close(c.exited)
	}()
	g.children[id-1].Store(c)
	g.settings.Peers[id], err = call[string](ctx, c, "Host.Listen", g.settings.Peers[id])
	return wrapProcessError(id, err)
}

func (g *Group) openNode(ctx context.Context, id clock.ProcessID) error {
	settings := g.settings
	settings.ID = id
	_, err := call[None](ctx, g.child(id), "Host.Open", settings)
	return wrapProcessError(id, err)
}

// None is the request or reply of a call that needs none.
type None struct{}

// Call calls a method of the service that a process's [App] returned. If ctx ends
// first, the process may still carry it out.
func Call[Reply, Request any](ctx context.Context, g *Group, id clock.ProcessID, method string, request Request) (Reply, error) {
	reply, err := call[Reply](ctx, g.child(id), "App."+method, request)
	return reply, wrapProcessError(id, err)
}

func call[Reply, Request any](ctx context.Context, c *child, method string, request Request) (zero Reply, err error) {
	reply := new(Reply)
	done := make(chan error, 1)
	go func() { done <- c.client.Call(method, request, reply) }() // even sending can block, to a frozen process
	select {
	case err = <-done:
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
	if _, isServerError := errors.AsType[rpc.ServerError](err); err == nil || isServerError {
		return *reply, err
	}
	select {
	case <-c.exited:
		return zero, fmt.Errorf("%w: %s", ErrExited, strings.TrimSpace(fmt.Sprintln(c.exitErr)+c.stderr.String()))
	case <-ctx.Done():
		return zero, err
	}
}

func wrapProcessError(id clock.ProcessID, err error) error {
	if err != nil {
		return fmt.Errorf("process %d: %w", id, err)
	}
	return nil
}

// Kill sends SIGKILL to a process, and waits until it has exited.
func (g *Group) Kill(id clock.ProcessID) {
	if c := g.child(id); c != nil {
		_ = c.process.Kill() // it may have gone already
		<-c.exited
	}
}

// Wipe kills a process and deletes its files.
func (g *Group) Wipe(id clock.ProcessID) error {
	g.Kill(id)
	return os.RemoveAll(g.settings.dataDirectory(id))
}

// Restart starts a process that was killed.
func (g *Group) Restart(ctx context.Context, id clock.ProcessID) error {
	if err := g.startProcess(ctx, id); err != nil {
		return err
	}
	return g.openNode(ctx, id)
}

// SetNetworkPaused blocks or unblocks all bytes that a process sends or receives.
func (g *Group) SetNetworkPaused(ctx context.Context, id clock.ProcessID, paused bool) error {
	_, err := call[None](ctx, g.child(id), "Host.SetNetworkPaused", paused)
	return wrapProcessError(id, err)
}

// SetNetworkDelay delays all bytes that a process sends from now on.
func (g *Group) SetNetworkDelay(ctx context.Context, id clock.ProcessID, delay time.Duration) error {
	_, err := call[None](ctx, g.child(id), "Host.SetNetworkDelay", delay)
	return wrapProcessError(id, err)
}

// Close kills the processes and removes their files.
func (g *Group) Close() error {
	// Remove the files first, because a child completes the removal if this process dies
	// meanwhile, and again last, because a live child may have written more.
	_ = os.RemoveAll(g.settings.Root)
	for _, id := range g.IDs() {
		g.Kill(id)
	}
	return os.RemoveAll(g.settings.Root)
}
