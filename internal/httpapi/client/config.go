package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// Config says where the nodes are and how to authenticate.
type Config struct {
	// Servers are the nodes' HTTP addresses, as host:port or as URLs.
	Servers []string
	Token   string
	// RootCAs verifies the nodes. Nil means the system's roots.
	RootCAs *x509.CertPool
	// Timeout is how long a call retries without progress.
	Timeout time.Duration
}

// ConfigError is an invalid Config or idempotency key.
type ConfigError struct{ Err error }

func (e ConfigError) Error() string { return e.Err.Error() }

// New returns a client for the servers. It makes no connection yet.
func New(config Config) (*Client, error) {
	if config.Timeout <= 0 {
		return nil, ConfigError{fmt.Errorf("the timeout is %v: expected a duration above 0", config.Timeout)}
	}
	if len(config.Servers) == 0 {
		return nil, ConfigError{errors.New("the list of servers is empty: give a node's HTTP address, such as 127.0.0.1:8001")}
	}
	c := &Client{timeout: config.Timeout, token: config.Token}
	c.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: config.RootCAs}, DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	for _, address := range config.Servers {
		server, err := config.parseServer(address)
		if err != nil {
			return nil, ConfigError{err}
		}
		c.servers = append(c.servers, server)
	}
	return c, nil
}

// parseServer returns a base URL. An address without a scheme means HTTPS, unless
// it is loopback and there is no CA to verify it with.
func (c *Config) parseServer(address string) (string, error) {
	hasScheme := strings.Contains(address, "://")
	text := address
	if !hasScheme {
		text = "https://" + address
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !hasScheme && u.Port() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("server address %q is invalid: expected host:port", address)
	}
	if !hasScheme && c.RootCAs == nil && httpapi.IsLoopback(u.Host) {
		u.Scheme = "http"
	}
	if u.Scheme == "http" && c.Token != "" && !httpapi.IsLoopback(u.Host) {
		return "", fmt.Errorf("%s would be sent the token in plaintext: use https", address)
	}
	return u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/"), nil
}
