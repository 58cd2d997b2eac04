package flags

import (
	"errors"
	"strings"
	"time"
	"unicode"

	"github.com/tomcast/tomcast/internal/cli/credentials"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	logclient "github.com/tomcast/tomcast/tomcast/client"
)

// Client holds the flags of every command that sends requests to a node.
type Client struct {
	Server    string        `env:"TOMCAST_SERVER" default:"127.0.0.1:8001" placeholder:"ADDR,..." help:"The HTTP addresses of one or more nodes. Default: ${default}."`
	TokenFile string        `env:"TOMCAST_TOKEN_FILE" placeholder:"FILE" help:"The clients' token; or put it in TOMCAST_TOKEN."`
	CAFile    string        `env:"TOMCAST_CA_FILE" name:"ca-file" placeholder:"FILE" help:"The certificate that verifies the nodes: ca.crt, from keygen."`
	Timeout   time.Duration `env:"TOMCAST_TIMEOUT" default:"15s" help:"How long to retry without progress."`
}

// Config reads the files that the flags name.
func (f *Client) Config() (client.Config, error) {
	config := client.Config{Servers: splitList(f.Server), Timeout: f.Timeout}
	var err error
	config.Token, err = credentials.ReadToken(f.TokenFile)
	if err == nil && f.CAFile != "" {
		config.RootCAs, err = credentials.ReadRoots(f.CAFile)
	}
	if err != nil {
		return config, UsageError{err}
	}
	return config, nil
}

// New returns a client for the servers. It makes no connection yet.
func (f *Client) New() (*client.Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	return client.New(config)
}

// NewForEachServer returns one client for each server, for a command that asks them all.
func (f *Client) NewForEachServer() ([]*client.Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	if len(config.Servers) == 0 {
		return nil, UsageError{errors.New("--server is empty: give a node's HTTP address, such as 127.0.0.1:8001")}
	}
	clients := make([]*client.Client, len(config.Servers))
	for i, server := range config.Servers {
		config.Servers = []string{server}
		clients[i], err = client.New(config)
		if err != nil {
			return nil, err
		}
	}
	return clients, nil
}

// NewLogClient is [Client.New] for the commands that send and read messages.
func (f *Client) NewLogClient() (*logclient.Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	if config.Timeout == 0 { // which the library would read as its default
		return nil, UsageError{errors.New("the timeout is 0s: expected a duration above 0")}
	}
	return logclient.New(logclient.Config(config))
}

// splitList splits a flag's value at commas and white space.
func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
