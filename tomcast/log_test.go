package tomcast_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/asynclog"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

func TestLogger_BlockedDestinationDoesNotStallGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock := make(chan struct{})
		defer close(unblock)
		core, _ := observer.New(zap.DebugLevel)
		blocked := zap.New(core, zap.Hooks(func(zapcore.Entry) error {
			<-unblock
			return nil
		}))
		network, registry := transport.NewMemory(), prometheus.NewRegistry()
		peers := map[clock.ProcessID]string{1: "a", 2: "b", 3: "c"}
		nodes := map[clock.ProcessID]*tomcast.Node{}
		for id := range peers {
			cfg := tomcast.Config{ID: id, Peers: peers, InMemory: true, Network: network}
			if id == 1 {
				cfg.Logger, cfg.Registerer = blocked, registry
			}
			node, err := tomcast.Open(cfg)
			if err != nil {
				t.Fatal(err)
			}
			defer node.Close()
			nodes[id] = node
		}
		time.Sleep(time.Second)
		_ = nodes[3].Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := nodes[2].Multicast(ctx, []byte("needs node 1")); err != nil {
			t.Fatal(err)
		}

		for range asynclog.MaxLines { // each rejected connection is logged
			conn, err := network.Dial(ctx, "client", "a")
			if err != nil {
				t.Fatal(err)
			}
			_ = conn.Close()
			synctest.Wait()
		}
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		var dropped float64
		for _, family := range families {
			if family.GetName() == "tomcast_log_lines_dropped_total" {
				dropped = family.GetMetric()[0].GetCounter().GetValue()
			}
		}
		if dropped == 0 {
			t.Error("tomcast_log_lines_dropped_total is missing or 0")
		}
	})
}
