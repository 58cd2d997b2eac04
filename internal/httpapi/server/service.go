// Package server runs a node as a process: its HTTP servers and metrics.
// What the node is for, a log of messages or a bank, is an [App].
package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/access"
	"github.com/tomcast/tomcast/internal/httpapi/adminapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/tomcast"
)

// App adds its callbacks to the host's Config, opens the node, and mounts its
// routes. The service closes the node.
type App func(*Host) (*tomcast.Node, error)

// Host is what an App runs in.
type Host struct {
	Config tomcast.Config
	// Mux is served behind authentication.
	Mux *http.ServeMux
	// Context ends once the node has closed.
	Context context.Context
	// MemoryLimit is the Go runtime's limit in bytes, or math.MaxInt64. An App keeps its clients well below it.
	MemoryLimit int64
	// MaxConnections limits the connections to Mux.
	MaxConnections int64
}

// Settings configure a Service. The caller has validated them.
type Settings struct {
	Node tomcast.Config
	// Addr is where to serve the API. MetricsAddr, if set, serves the metrics and probes in plaintext.
	Addr, MetricsAddr string
	// Origins are those of the web pages that may read.
	Origins []string
	Credentials
	// LoadCredentials is called for each signal on Reload, which may be nil.
	LoadCredentials func() (Credentials, error)
	Reload          <-chan os.Signal
}

// Service is a running node and its servers.
type Service struct {
	Node *tomcast.Node
	// Addr is where the API is served, and MetricsAddr the plain address, if any.
	Addr, MetricsAddr string

	credentials  activeCredentials
	api, metrics *endpoint // metrics may be nil
	failed       chan error
	cancel       context.CancelFunc
}

// Run serves until ctx ends or the node fails. Unless GOMEMLIMIT is set, it derives
// the process's memory limit from its cgroup's.
func Run(ctx context.Context, settings Settings, log *zap.Logger, app App) error {
	_, err := memlimit.Set()
	if err != nil {
		log.Debug("cannot read the cgroup's memory limit", zap.Error(err))
	}
	s, err := Start(settings, log, app)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		log.Info("leaving the view")
	case <-s.Node.Done():
		err = s.Node.Err()
	case err = <-s.failed:
	}
	return errors.Join(err, s.Close())
}

// Start opens the node and serves it. It does not wait for the group.
func Start(settings Settings, log *zap.Logger, app App) (_ *Service, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Service{failed: make(chan error, 2), cancel: cancel}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	s.credentials.guard = access.NewGuard(settings.Tokens, settings.Origins)
	err = s.credentials.replace(settings.Credentials)
	if err != nil {
		return nil, err
	}
	// The ports come first: a node that cannot serve should not disturb the group.
	err = s.listen(settings, log)
	if err != nil {
		return nil, err
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	host := &Host{Config: settings.Node, Mux: http.NewServeMux(), Context: ctx, MemoryLimit: debug.SetMemoryLimit(-1)}
	host.MaxConnections = s.api.maxConnections
	host.Config.Logger = log
	host.Config.Registerer = registry
	if len(settings.Secrets) > 0 {
		host.Config.TLS = s.credentials.keyring.NewTLSConfig()
	}
	s.Node, err = app(host)
	if err != nil {
		return nil, err
	}

	s.credentials.registerMetrics(registry, s.Node.ID())
	go s.credentials.reloadOnSignal(ctx, settings.Reload, settings.LoadCredentials, log)
	s.serve(settings, host.Mux, registry)
	log.Info("serving", zap.Uint32("node", uint32(s.Node.ID())), zap.String("http", s.Addr), zap.Bool("tls", settings.TLS != nil),
		zap.Int64("max_connections", s.api.maxConnections))
	return s, nil
}

func (s *Service) listen(settings Settings, log *zap.Logger) (err error) {
	apiLimit, metricsLimit := getConnectionLimits(getOpenFileLimit())
	s.api, err = newEndpoint("--http", settings.Addr, s.credentials.newAPITLSConfig(), apiLimit, log)
	if err != nil {
		return err
	}
	s.Addr = s.api.address()
	if settings.MetricsAddr == "" {
		return nil
	}
	s.metrics, err = newEndpoint("--metrics", settings.MetricsAddr, nil, metricsLimit, log)
	if err != nil {
		return err
	}
	s.MetricsAddr = s.metrics.address()
	return nil
}

func (s *Service) serve(settings Settings, apiMux *http.ServeMux, registry *prometheus.Registry) {
	probes := adminapi.NewProbes(s.Node)
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	addMonitoring := func(mux *http.ServeMux) http.Handler {
		probes.Mount(mux)
		mux.Handle("GET /metrics", handler.Accept(handler.Inputs{Parameters: []string{"name[]"}}, scrape))
		return handler.WithJSONErrors(mux)
	}
	guard := s.credentials.guard
	requireRead := func(next http.Handler) http.Handler { return next } // guard.Protect has checked it
	adminapi.Mount(apiMux, s.Node, requireRead, guard.RequireAdmin)
	mountProfiles(apiMux, guard.RequireAdmin)
	go s.api.serve(requireAuthExceptProbes(guard, limitSmallBodies(addMonitoring(apiMux))), s.failed)
	if s.metrics == nil {
		return
	}
	routes := addMonitoring(http.NewServeMux())
	if httpapi.IsLoopback(settings.MetricsAddr) {
		routes = handler.RequireAuth("", routes)
	} else {
		routes = handler.RejectBrowserRequests(routes)
	}
	go s.metrics.serve(routes, s.failed)
}

// requireAuthExceptProbes exempts the probes from the token, which load balancers do not have.
func requireAuthExceptProbes(guard *access.Guard, routes http.Handler) http.Handler {
	authenticated := guard.Protect(routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if guard.RequiresToken() && (r.URL.Path == "/healthz" || r.URL.Path == "/readyz") {
			routes.ServeHTTP(w, r)
		} else {
			authenticated.ServeHTTP(w, r)
		}
	})
}

// Close leaves the view before it stops serving, so that the other nodes continue
// at once and every request here still gets a response.
func (s *Service) Close() (err error) {
	if s.Node != nil {
		err = s.Node.Close()
	}
	s.cancel()
	for _, e := range []*endpoint{s.api, s.metrics} {
		if e != nil {
			e.close()
		}
	}
	if err != nil {
		return fmt.Errorf("closing the node: %w", err)
	}
	return nil
}
