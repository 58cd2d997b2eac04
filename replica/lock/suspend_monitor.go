package lock

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// suspendPollInterval bounds how long after a resume a goroutine stays blocked on the
// context of a lost lease.
const suspendPollInterval = 50 * time.Millisecond

// suspendMonitor corrects the timers of a client's leases after the machine resumes,
// since timers do not count suspended time. It polls with one timer for all leases, and
// only while there are any.
type suspendMonitor struct {
	clock *holderClock

	mu            sync.Mutex
	leases        map[*Lease]struct{}
	pollTimer     *time.Timer // nil while idle
	suspendedTime time.Duration
	closed        bool
}

func (m *suspendMonitor) addLease(lease *Lease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	if m.leases == nil {
		m.leases = map[*Lease]struct{}{}
	}
	m.leases[lease] = struct{}{}
	if m.pollTimer == nil {
		m.pollTimer = time.AfterFunc(suspendPollInterval, m.pollClock)
	}
}

func (m *suspendMonitor) removeLease(lease *Lease) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.leases, lease)
}

func (m *suspendMonitor) pollClock() {
	// Outside m.mu, which a lease takes while it holds its own mutex.
	for _, lease := range m.collectResumedLeases() {
		lease.handleResume()
	}
}

// collectResumedLeases schedules the next poll. It returns every lease if the machine
// was suspended since the previous poll, and otherwise none.
func (m *suspendMonitor) collectResumedLeases() []*Lease {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.leases) == 0 {
		m.pollTimer = nil
		return nil
	}
	m.pollTimer.Reset(suspendPollInterval)
	suspendedTime := m.clock.getSuspendedTime()
	if suspendedTime == m.suspendedTime {
		return nil
	}
	m.suspendedTime = suspendedTime
	return slices.Collect(maps.Keys(m.leases))
}

func (m *suspendMonitor) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.leases = nil
	if m.pollTimer != nil {
		m.pollTimer.Stop()
	}
}
