package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi/access"
	"github.com/tomcast/tomcast/internal/mesh"
)

// Credentials are the settings that can change while a node runs. A reload must
// keep each field set or unset, as it was at the start.
type Credentials struct {
	// Secrets are accepted from peers, and the node proves the first.
	Secrets [][]byte
	// Tokens, if any, are required of clients.
	Tokens []string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// activeCredentials holds the Credentials in use.
type activeCredentials struct {
	guard        *access.Guard
	keyring      mesh.Keyring
	apiTLS       atomic.Pointer[tls.Config]
	reloadFailed atomic.Bool
	reloadCount  atomic.Int64
}

// replace changes nothing if it fails.
func (a *activeCredentials) replace(credentials Credentials) error {
	if len(credentials.Secrets) > 0 {
		err := a.keyring.SetSecrets(credentials.Secrets[0], credentials.Secrets[1:]...)
		if err != nil {
			return err
		}
	}
	a.guard.SetTokens(credentials.Tokens)
	a.apiTLS.Store(credentials.TLS)
	return nil
}

// newAPITLSConfig returns a configuration that follows reloads, or nil for plain HTTP.
func (a *activeCredentials) newAPITLSConfig() *tls.Config {
	if a.apiTLS.Load() == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return a.apiTLS.Load(), nil }}
}

// reloadOnSignal runs until ctx ends.
func (a *activeCredentials) reloadOnSignal(ctx context.Context, signals <-chan os.Signal, load func() (Credentials, error), log *zap.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		credentials, err := load()
		if err == nil {
			err = a.replace(credentials)
		}
		a.reloadFailed.Store(err != nil)
		if err != nil {
			log.Error("cannot reload the credentials; the previous ones stay in use", zap.Error(err))
			continue
		}
		a.reloadCount.Add(1)
		log.Info("reloaded the credentials", zap.Int("secrets", len(credentials.Secrets)), zap.Int("tokens", len(credentials.Tokens)))
	}
}

func (a *activeCredentials) registerMetrics(registry *prometheus.Registry, nodeID clock.ProcessID) {
	labels := prometheus.Labels{"node": fmt.Sprint(nodeID)}
	registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "tomcast_credential_reloads_total", Help: "Successful reloads of the credentials.", ConstLabels: labels,
	}, func() float64 { return float64(a.reloadCount.Load()) }))
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tomcast_credential_reload_failed", Help: "1 if the latest reload of the credentials failed.", ConstLabels: labels,
	}, func() float64 {
		if a.reloadFailed.Load() {
			return 1
		}
		return 0
	}))
}
