// Package locknode adds locks to the node that "tomcast node" runs.
package locknode

import (
	"github.com/tomcast/tomcast/internal/httpapi/lockapi"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/lockaccess"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

// Open starts a node whose log holds both lock commands and posted messages. The
// messages go to cfg.Deliver.
func Open(cfg tomcast.Config) (*lock.Node, error) {
	cfg.Application = "tomcast node"
	node, err := lockaccess.OpenShared(cfg, logstate.CommandPrefix)
	if err != nil {
		return nil, err
	}
	return node.(*lock.Node), nil
}

// App is a [server.App] that opens such a node and mounts the lock routes.
func App(host *server.Host) (*tomcast.Node, error) {
	locks, err := Open(host.Config)
	if err != nil {
		return nil, err
	}
	lockapi.Mount(host.Mux, locks.Node(), locks.Service)
	return locks.Node(), nil
}
