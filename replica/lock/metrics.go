package lock

import (
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

const metricPrefix = "tomcast_lock_"

type clientMetrics struct{ lost, overrunSeconds prometheus.Counter }

func newClientMetrics() clientMetrics {
	newCounter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + name, Help: help})
	}
	return clientMetrics{
		lost:           newCounter("lost_total", "Leases that this process lost before releasing them."),
		overrunSeconds: newCounter("overrun_seconds_total", "Time between the loss of this process's leases and their release."),
	}
}

// newTableCollectors reads the replicated state, so the values are the same on every
// node, and a replay counts nothing twice.
func newTableCollectors(shared *sharedState) []prometheus.Collector {
	newReader := func(getValue func(*state) int) func() float64 {
		return func() float64 {
			shared.mu.Lock()
			defer shared.mu.Unlock()
			return float64(getValue(&shared.state))
		}
	}
	newCounter := func(name, help string, getValue func(*state) int) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, newReader(getValue))
	}
	newGauge := func(name, help string, getValue func(*state) int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, newReader(getValue))
	}
	return []prometheus.Collector{
		newCounter("grants_total", "Locks granted by the group.", func(s *state) int { return int(s.grantCount) }),
		newCounter("expired_total", "Leases that expired while they held their lock.", func(s *state) int { return int(s.expiredHolderCount) }),
		newGauge("held", "Locks that are held.", func(s *state) int {
			if s.isRecovering() {
				return 0
			}
			return len(s.queues)
		}),
		newGauge("waiting", "Leases in a wait queue.", func(s *state) int { return s.waitingCount }),
		newGauge("recovering", "1 while nothing is granted, after a recovery.", func(s *state) int { return int(min(s.recoveryWait, 1)) }),
	}
}

// registerCollectors registers all the collectors or none. unregister acts only once,
// since a second call would remove those of a later client or service.
func registerCollectors(registerer prometheus.Registerer, collectors ...prometheus.Collector) (unregister func(), err error) {
	var registered []prometheus.Collector
	unregister = sync.OnceFunc(func() {
		for _, collector := range registered {
			registerer.Unregister(collector)
		}
	})
	if registerer == nil {
		return unregister, nil
	}
	for _, collector := range collectors {
		err := registerer.Register(collector)
		if err != nil {
			unregister()
			return nil, fmt.Errorf("lock metrics: %w: give each source its own labels with prometheus.WrapRegistererWith", err)
		}
		registered = append(registered, collector)
	}
	return unregister, nil
}
