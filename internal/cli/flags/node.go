package flags

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/mesh"
	"github.com/tomcast/tomcast/tomcast"
)

// baseHTTPPort plus a node's ID is its default HTTP port.
const baseHTTPPort = 8000

// Node holds the flags of every command that runs a node.
type Node struct {
	ID        clock.ProcessID `env:"TOMCAST_ID" placeholder:"N" help:"This node's ID. Default: that of the peer with this machine's host name; a non-voter generates one."`
	Peers     string          `env:"TOMCAST_PEERS" placeholder:"ID=HOST:PORT,..." help:"Every voter's address."`
	Dir       string          `env:"TOMCAST_DIR" placeholder:"DIR" help:"The data directory."`
	InMemory  bool            `env:"TOMCAST_IN_MEMORY" help:"Store nothing on disk."`
	Retain    string          `env:"TOMCAST_RETAIN" placeholder:"SIZE" help:"How much history to keep, such as 10GiB. Default: every message."`
	RetainAge string          `env:"TOMCAST_RETAIN_AGE" placeholder:"AGE" help:"How long to keep messages, such as 7d or 12h. Default: no limit."`
	NonVoter  bool            `env:"TOMCAST_NON_VOTER" help:"Keep a copy, send and read, without a vote. It needs no ID and no peer port."`
	Observer  bool            `env:"TOMCAST_OBSERVER" help:"Like --non-voter, but refuse to send."`

	Listen    string `env:"TOMCAST_LISTEN" placeholder:"ADDR" help:"Where to listen for peers. Default: this node's entry; all interfaces if that is a host name."`
	Advertise string `env:"TOMCAST_ADVERTISE" placeholder:"ADDR" help:"Where peers reach this node. Default: its entry."`
	HTTP      string `env:"TOMCAST_HTTP" placeholder:"ADDR" help:"Where to serve the API. Default: 127.0.0.1, port 8000 plus the ID."`
	Metrics   string `env:"TOMCAST_METRICS" placeholder:"ADDR" help:"A second, plaintext address for /metrics, /healthz and /readyz."`

	SecretFile string `env:"TOMCAST_SECRET_FILE" placeholder:"FILE" help:"The group's secret; or put it in TOMCAST_SECRET."`
	TokenFile  string `env:"TOMCAST_TOKEN_FILE" placeholder:"FILE" help:"The tokens to accept from clients, one on each line; or put them in TOMCAST_TOKEN."`
	CertFile   string `env:"TOMCAST_CERT_FILE" placeholder:"FILE" help:"Your own certificate for the API, instead of one derived from the secret."`
	KeyFile    string `env:"TOMCAST_KEY_FILE" placeholder:"FILE" help:"That certificate's key."`

	AllowOrigin []string `env:"TOMCAST_ALLOW_ORIGIN" placeholder:"ORIGIN" help:"An origin whose web pages may read, such as https://app.example."`

	FailureTimeout time.Duration `env:"TOMCAST_FAILURE_TIMEOUT" default:"500ms" help:"How long a member may be unresponsive before the others exclude it."`
	HeldAcks       bool          `env:"TOMCAST_HELD_ACKS" help:"Hold acks back, as in the textbook algorithm, instead of post-dating them."`
	LogLevel       string        `env:"TOMCAST_LOG_LEVEL" default:"info" enum:"debug,info,warn,error" help:"One of ${enum}."`
}

// Settings validates the flags and reads the files that they name. Any error is a [UsageError].
func (f *Node) Settings() (server.Settings, error) {
	settings, err := f.buildSettings()
	if err != nil {
		return settings, UsageError{err}
	}
	return settings, nil
}

func (f *Node) buildSettings() (settings server.Settings, err error) {
	settings.MetricsAddr = f.Metrics
	settings.Node, err = f.buildNodeConfig()
	if err != nil {
		return settings, err
	}
	settings.Addr, err = f.resolveHTTPAddress(settings.Node.ID)
	if err != nil {
		return settings, err
	}
	settings.Origins, err = parseOrigins(f.AllowOrigin)
	if err != nil {
		return settings, err
	}
	cfg := &settings.Node
	ownAddresses := []string{cfg.Peers[cfg.ID], cfg.Advertise, cfg.Listen, settings.Addr}
	settings.LoadCredentials = func() (server.Credentials, error) { return f.readCredentials(ownAddresses) }
	settings.Credentials, err = settings.LoadCredentials()
	if err != nil {
		return settings, err
	}
	// A machine's own name often resolves to loopback, or does not resolve yet, or will change.
	host, port, _ := net.SplitHostPort(cfg.Peers[cfg.ID])
	if len(settings.Secrets) > 0 && cfg.Listen == "" && isHostname(host) && !httpapi.IsLoopback(host) {
		cfg.Listen = ":" + port
	}
	if !httpapi.IsLoopback(settings.Addr) && (len(settings.Tokens) == 0 || settings.TLS == nil) {
		return settings, fmt.Errorf("--http %s can be reached from other machines, so it needs a token and TLS: run `tomcast keygen`, then give --secret-file and --token-file", settings.Addr)
	}
	return settings, nil
}

func (f *Node) buildNodeConfig() (cfg tomcast.Config, err error) {
	cfg = tomcast.Config{
		ID: f.ID, Listen: f.Listen, Advertise: f.Advertise, Dir: f.Dir, InMemory: f.InMemory,
		NonVoter: f.NonVoter, Observer: f.Observer, HeldAcks: f.HeldAcks, Timeout: f.FailureTimeout,
	}
	cfg.Peers, err = parsePeers(f.Peers)
	if err != nil {
		return cfg, err
	}
	if f.NonVoter && f.Observer {
		return cfg, errors.New("give at most one of --non-voter and --observer (or of their variables)")
	}
	// A non-voter may share a voter's machine, and must not take its ID.
	if cfg.ID == 0 && !f.NonVoter {
		cfg.ID, err = findIDByHostname(cfg.Peers, getHostname())
		if err != nil && !f.Observer {
			return cfg, err
		}
	}
	if (f.Dir != "") == f.InMemory {
		return cfg, errors.New("give exactly one of --dir and --in-memory (or of their variables)")
	}
	cfg.RetainAge, err = parseRetainAge(f.RetainAge)
	if err != nil {
		return cfg, err
	}
	cfg.Retain, err = parseRetain(f.Retain)
	return cfg, err
}

// getHostname returns this machine's host name, or "" if it has none.
func getHostname() string {
	hostname, _ := os.Hostname()
	return hostname
}

func (f *Node) resolveHTTPAddress(id clock.ProcessID) (string, error) {
	if f.HTTP == "" && id > math.MaxUint16-baseHTTPPort {
		return "", fmt.Errorf("give --http: the default port, %d plus the ID %d, is out of range", baseHTTPPort, id)
	}
	addr := cmp.Or(f.HTTP, fmt.Sprintf("127.0.0.1:%d", baseHTTPPort+id))
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return "", fmt.Errorf("--http is %q: expected host:port", addr)
	}
	return addr, nil
}

// ExplainOpenError gives an error from tomcast.Open its exit code and, where a
// flag would fix it, that flag's name. It returns any other error unchanged.
func ExplainOpenError(err error) error {
	networkErr, isNetworkErr := errors.AsType[*net.OpError](err)
	_, isMalformed := errors.AsType[*net.AddrError](err)
	switch {
	case errors.Is(err, mesh.ErrListen) && isNetworkErr && !isMalformed:
		// Not a UsageError: the port may soon be free, or the address assigned, so a supervisor should retry.
		return fmt.Errorf("cannot listen for peers: %w: stop the process that has the port, or set --listen to a free address of this machine", networkErr)
	case errors.Is(err, mesh.ErrNeedSecret):
		return UsageError{errors.New("a peer address other than loopback needs the group's secret: run `tomcast keygen`, then give --secret-file to every node")}
	case errors.Is(err, tomcast.ErrConfig):
		return UsageError{err}
	}
	return err
}
