package procs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
)

// App opens a child's node. What it returns is served with [net/rpc], and its
// calls must return once ctx ends.
type App func(ctx context.Context, cfg tomcast.Config, mode string) (io.Closer, error)

// Settings is the configuration that the parent sends to a child.
type Settings struct {
	ID                 clock.ProcessID
	Peers              map[clock.ProcessID]string
	Mode, Root, Secret string
}

func (s Settings) dataDirectory(id clock.ProcessID) string {
	if s.Root == "" {
		return ""
	}
	return filepath.Join(s.Root, fmt.Sprint(id))
}

// Serve is the main function of a child. It returns when the parent has exited.
func Serve(app App) error {
	signal.Ignore(os.Interrupt, syscall.SIGHUP, syscall.SIGPIPE) // any would skip the clean-up
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	h := &host{ctx: ctx, app: app, server: rpc.NewServer()}
	if err := h.server.RegisterName("Host", h); err != nil {
		return err
	}
	h.server.ServeConn(pipes{stdinWithEOFCallback(cancel), os.Stdout})
	if h.root == "" {
		return nil
	}
	// Each child removes all the files, since a sibling may be dead.
	h.network.setPaused(false)
	if h.service != nil {
		_ = h.service.Close()
	}
	return os.RemoveAll(h.root)
}

// stdinWithEOFCallback reads standard input, and calls itself when the read fails.
type stdinWithEOFCallback func()

func (onEOF stdinWithEOFCallback) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil {
		onEOF()
	}
	return n, err
}

type host struct {
	ctx     context.Context
	app     App
	server  *rpc.Server
	network network

	mu      sync.Mutex
	root    string
	service io.Closer
}

// Listen binds previousAddress if it is free, or else any loopback port. The listener
// stays open until the node takes it, so that no other process can bind the port.
func (h *host) Listen(previousAddress string, addr *string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var l net.Listener
	err := errors.ErrUnsupported
	if previousAddress != "" {
		l, err = net.Listen("tcp", previousAddress)
	}
	if err != nil {
		l, err = net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
	}
	h.network.listener = l
	*addr = l.Addr().String()
	return nil
}

func (h *host) Open(s Settings, _ *None) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.root = s.Root
	if s.Root != "" {
		if err := os.MkdirAll(s.Root, 0o700); err != nil {
			return err
		}
	}
	cfg := tomcast.Config{ID: s.ID, Peers: s.Peers, Dir: s.dataDirectory(s.ID), InMemory: s.Root == "", Secret: []byte(s.Secret), Network: &h.network}
	service, err := h.app(h.ctx, cfg, s.Mode)
	if err != nil {
		return err
	}
	h.service = service
	return h.server.RegisterName("App", service)
}

func (h *host) SetNetworkDelay(delay time.Duration, _ *None) error {
	h.network.delay.Store(int64(delay))
	return nil
}

func (h *host) SetNetworkPaused(paused bool, _ *None) error {
	h.network.setPaused(paused)
	return nil
}
