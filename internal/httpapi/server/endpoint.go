package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

const (
	maxHeaderBytes = 16 << 10
	headerTimeout  = 10 * time.Second
	requestTimeout = time.Minute
	idleTimeout    = 2 * time.Minute
	// shutdownTimeout is how long the last responses may take. Only a stalled client needs it all.
	shutdownTimeout = 2 * time.Second
)

// endpoint is the HTTP server of one address.
type endpoint struct {
	listener        net.Listener
	server          http.Server
	maxConnections  int64
	connectionCount atomic.Int64
	newConnections  sync.Map // those that have not made a request yet
}

// newEndpoint listens on address. flag is its name in errors, and tlsConfig may be nil.
func newEndpoint(flag, address string, tlsConfig *tls.Config, maxConnections int64, log *zap.Logger) (*endpoint, error) {
	listenConfig := net.ListenConfig{Control: limitUnsentBytes}
	listener, err := listenConfig.Listen(context.Background(), "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s: %w: unless this node is running already, give it another address", flag, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if tlsConfig != nil {
		listener = tls.NewListener(listener, tlsConfig)
	}
	e := &endpoint{listener: listener, maxConnections: maxConnections}
	e.server = http.Server{
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      handler.WriteTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnState:         e.trackConnection,
		ErrorLog:          stdlog.New(httpLog{log}, "", 0),
	}
	return e, nil
}

func (e *endpoint) address() string { return e.listener.Addr().String() }

// trackConnection gets StateNew in the accept loop, so the limit is exceeded by at most one descriptor.
func (e *endpoint) trackConnection(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		e.newConnections.Store(conn, nil)
		count := e.connectionCount.Add(1)
		if count > e.maxConnections {
			_ = conn.Close()
		}
	case http.StateActive:
		e.newConnections.Delete(conn)
	case http.StateClosed, http.StateHijacked:
		e.newConnections.Delete(conn)
		e.connectionCount.Add(-1)
	}
}

func (e *endpoint) serve(routes http.Handler, failed chan<- error) {
	e.server.Handler = routes
	err := e.server.Serve(e.listener)
	if !errors.Is(err, http.ErrServerClosed) {
		failed <- err
	}
}

func (e *endpoint) close() {
	// Shutdown would wait for these, and clients often hold a spare one.
	for conn := range e.newConnections.Range {
		_ = conn.(net.Conn).Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	_ = e.server.Shutdown(ctx)
	_ = e.server.Close()
	_ = e.listener.Close() // in case it was never served
}
