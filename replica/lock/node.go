package lock

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/internal/lockaccess"
	"github.com/tomcast/tomcast/tomcast"
)

func init() {
	lockaccess.OpenShared = func(cfg tomcast.Config, prefix string) (io.Closer, error) { return openShared(cfg, prefix) }
}

// Node is a node of a group that serves locks.
type Node struct {
	*Service
	node *tomcast.Node
}

// Open starts a node whose only state is a [Table]. The Deliver, Snapshot, Restore and
// Applied fields of cfg must be unset.
func Open(cfg tomcast.Config) (*Node, error) {
	if cfg.Deliver != nil {
		return nil, fmt.Errorf("%w: Deliver is set, but a group of locks has no other messages", tomcast.ErrConfig)
	}
	if cfg.Snapshot != nil || cfg.Restore != nil || cfg.Applied != 0 {
		return nil, fmt.Errorf("%w: Snapshot, Restore or Applied is set, but locks take their own snapshots; to keep other state with them, use lock.OpenReplica", tomcast.ErrConfig)
	}
	return openShared(cfg, "")
}

// openShared implements [lockaccess.OpenShared].
func openShared(cfg tomcast.Config, prefix string) (*Node, error) {
	table := new(Table)
	cfg.Application = cmp.Or(cfg.Application, "lock")
	if cfg.Snapshot != nil {
		shareSnapshots(&cfg, table)
	} else {
		cfg.Snapshot = table.takeSnapshot
		cfg.Restore = table.restoreSnapshot
	}
	cfg.AcceptGaps = false
	cfg.Deliver = newDeliverFunc(table, []byte(prefix), cfg.Deliver)
	cfg.OnView = chainViewFuncs(table.ApplyView, cfg.OnView)
	node, err := tomcast.Open(cfg)
	if err != nil {
		return nil, err
	}
	service, err := startService(node, cfg, table.getShared(), func(ctx context.Context, c Command) error {
		payload, _ := c.AppendBinary(append(make([]byte, 0, 128), prefix...))
		_, err := node.Multicast(ctx, payload)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Node{service, node}, nil
}

// newDeliverFunc applies the messages that start with prefix to table, and passes the
// others to deliverOther, which may be nil.
func newDeliverFunc(table *Table, prefix []byte, deliverOther func(tomcast.Message)) func(tomcast.Message) {
	return func(m tomcast.Message) {
		encoded, isLockCommand := bytes.CutPrefix(m.Payload, prefix)
		if !isLockCommand {
			if deliverOther != nil {
				deliverOther(m)
			}
			return
		}
		var c Command
		err := c.UnmarshalBinary(encoded)
		if err == nil {
			table.Apply(c)
		}
	}
}

// chainViewFuncs calls first and then second, which may be nil.
func chainViewFuncs(first, second func(tomcast.View)) func(tomcast.View) {
	return func(v tomcast.View) {
		first(v)
		if second != nil {
			second(v)
		}
	}
}

// startService starts a service that closes when node stops. On an error it closes node.
func startService(node *tomcast.Node, cfg tomcast.Config, shared *sharedState, order Order) (*Service, error) {
	service, err := newService(shared, order, deriveOptions(cfg))
	if err != nil {
		return nil, errors.Join(err, node.Close())
	}
	go func() {
		<-node.Done()
		service.Close()
	}()
	return service, nil
}

// deriveOptions labels logs and metrics with the node's ID, as the node does.
func deriveOptions(cfg tomcast.Config) Options {
	var options Options
	if cfg.Logger != nil {
		options.Logger = cfg.Logger.With(zap.Uint32("node", uint32(cfg.ID)))
	}
	if cfg.Registerer != nil {
		options.Registerer = prometheus.WrapRegistererWith(prometheus.Labels{"node": fmt.Sprint(cfg.ID)}, cfg.Registerer)
	}
	return options
}

// Node returns the underlying node, for its status and administration.
func (n *Node) Node() *tomcast.Node { return n.node }

// Close closes the service and the node.
func (n *Node) Close() error {
	n.Service.Close()
	return n.node.Close()
}
