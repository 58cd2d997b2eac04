// Package remote acquires locks over HTTP, from "tomcast node" or from a node of
// your own that serves [Handler].
package remote

import (
	"cmp"
	"net/http"

	"github.com/tomcast/tomcast/internal/cli/credentials"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
)

// Config configures a [Client]. Only Servers is required.
type Config struct {
	// Servers are the nodes' HTTP addresses. With more than one, a lease survives the
	// failure of the node that granted it.
	Servers []string
	// TokenFile and CAFile are the clients' files from "tomcast keygen". Without a
	// TokenFile, the token is taken from TOMCAST_TOKEN.
	TokenFile, CAFile string
	lock.Options
}

// Client is a [lock.Client] with its connections.
type Client struct {
	*lock.Client
	apiClient *lockapi.Client
}

// Dial returns a client, which connects on first use.
func Dial(cfg Config) (*Client, error) {
	config := client.Config{Servers: cfg.Servers, Timeout: cmp.Or(cfg.Timeout, lock.DefaultTimeout)}
	var err error
	config.Token, err = credentials.ReadToken(cfg.TokenFile)
	if err == nil && cfg.CAFile != "" {
		config.RootCAs, err = credentials.ReadRoots(cfg.CAFile)
	}
	if err != nil {
		return nil, err
	}
	apiClient, err := lockapi.Dial(config, cfg.Options)
	if err != nil {
		return nil, err
	}
	return &Client{apiClient.Client, apiClient}, nil
}

// Close is [lock.Client.Close], and also closes the connections.
func (c *Client) Close() { c.apiClient.Close() }

// Handler serves a node's locks, at /v1/locks and below. It authenticates
// requests as [admin.Handler] does.
func Handler(node *tomcast.Node, locks *lock.Service, options admin.Options) http.Handler {
	mux := http.NewServeMux()
	lockapi.Mount(mux, node, locks)
	return handler.RequireAuth(options.Token, handler.WithJSONErrors(mux))
}
