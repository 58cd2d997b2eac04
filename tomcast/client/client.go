// Package client uses the ordered log of a group of "tomcast node" processes, over HTTP.
//
// A [Client] fails over between the nodes by itself. It gives each send an idempotency
// key, so a retry never delivers a message twice, and it resumes a read where it
// stopped, so a reader sees no gap and no repeat.
//
// A program that imports this package is not a node, and links no part of one.
package client

import (
	"cmp"
	"crypto/x509"
	"time"

	httpclient "github.com/tomcast/tomcast/internal/httpapi/client"
)

const defaultTimeout = 15 * time.Second

// Config says where the nodes are and how to authenticate.
type Config struct {
	// Servers are the nodes' HTTP addresses, as host:port or as URLs. host:port
	// means HTTPS, unless it is loopback and RootCAs is nil.
	Servers []string
	// Token is sent as a bearer token, and never in plaintext beyond loopback.
	Token string
	// RootCAs verifies the nodes: ca.crt, from "tomcast keygen". Nil means the system's roots.
	RootCAs *x509.CertPool
	// Timeout is how long a call retries without progress. The default is 15 seconds.
	Timeout time.Duration
}

// Client is safe for concurrent use.
type Client struct{ http *httpclient.Client }

// New returns a client for the servers. It makes no connection yet.
func New(config Config) (*Client, error) {
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	http, err := httpclient.New(httpclient.Config(config))
	if err != nil {
		return nil, err
	}
	return &Client{http: http}, nil
}

// Close closes the idle connections. It does not interrupt calls: cancel their contexts for that.
func (c *Client) Close() { c.http.Close() }
