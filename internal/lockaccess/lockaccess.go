// Package lockaccess gives this module's packages the part of package lock that is
// not public API. Package lock sets the variable when it is initialized.
package lockaccess

import (
	"io"

	"github.com/tomcast/tomcast/tomcast"
)

// OpenShared is lock.Open for a group that also carries other messages. Lock commands
// start with prefix, which no other message may. The other messages go to cfg.Deliver,
// and cfg.Snapshot and cfg.Restore, if set, keep the state that they make, whose Digest
// must work without Write. The result is a *lock.Node, which this package
// cannot name without an import cycle. Call it through locknode.Open.
var OpenShared func(cfg tomcast.Config, prefix string) (io.Closer, error)
