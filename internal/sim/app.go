package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// App is a test's application on one run of a node. A new one is first given the
// node's stored history, from its newest snapshot on.
type App interface {
	Deliver(index uint64, payload []byte)
	// View comes in order with the messages, and again after a Restore.
	View(membership.View)
	Snapshot() []byte
	Restore([]byte)
}

// ID returns the node's ID.
func (h *Host) ID() clock.ProcessID { return h.id }

// Now reads the node's own clock, which drifts, and continues while it is frozen.
func (h *Host) Now() time.Duration { return time.Duration(float64(h.sim.now)*h.clockRate) + 1 }

// TrueTime reads the simulator's clock, for checks.
func (h *Host) TrueTime() time.Duration { return h.sim.now }

// Running reports whether this run is alive and not frozen.
func (h *Host) Running() bool { return !h.isDead && h.frozenUntil <= h.sim.now }

// FaultsEnded reports whether the faults are over. The run ends once the group has
// delivered all that was sent before then.
func (h *Host) FaultsEnded() bool { return h.sim.faultsEnded }

// Rand is the run's one source of randomness.
func (h *Host) Rand() *rand.Rand { return h.sim.rand }

// After calls action once the node's clock has advanced by delay and the node is not
// frozen, unless it has died.
func (h *Host) After(delay time.Duration, action func()) {
	h.sim.schedule(time.Duration(float64(delay)/h.clockRate)+1, h, action)
}

// Send queues a message. done may be nil, and runs after Deliver has had the
// message here. An observer's messages are dropped.
func (h *Host) Send(payload []byte, done func(history.Outcome)) {
	h.submit(h.sim.oracle.newSend(command{IsForApp: true, Data: payload}, false), done)
}

// Logf adds a line to the trace.
func (h *Host) Logf(format string, args ...any) { h.sim.logf(h.id, format, args...) }

// Failf ends the run with a failure.
func (h *Host) Failf(format string, args ...any) {
	h.sim.failf("node %d: %s", h.id, fmt.Sprintf(format, args...))
}
