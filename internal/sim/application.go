package sim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

// checksumState is the replicated state: a checksum of the commands applied, which the
// oracle knows for every index.
type checksumState struct {
	Checksum uint64
	// Some commands set a deadline. TimerTimes sums the group times at which timers ran.
	DeadlineMicros, TimerTimes uint64
	// Error is added by the next Apply, which makes it nondeterministic.
	Error uint64 `replica:"-"`
	// Last is the command just applied.
	Last command `replica:"-"`
}

type command struct {
	SendNumber int
	IsForApp   bool
	Data       []byte
}

func addToChecksum(checksum uint64, sendNumber int) uint64 {
	return checksum*31 + uint64(sendNumber) + 1
}

func (s *checksumState) Apply(c command) uint64 {
	s.Checksum = addToChecksum(s.Checksum, c.SendNumber) + s.Error
	s.Error = 0
	s.Last = c
	return s.Checksum
}

// application is the replica on a host, and the test's own [App] beside it.
type application struct {
	state   *checksumState
	replica *statemachine.Machine[checksumState, command, uint64]
	app     App
}

func (h *Host) initApplication() driver.Application {
	var err error
	h.state = new(checksumState)
	h.replica, err = statemachine.New[checksumState, command, uint64](statemachine.Config{ID: h.id, CallIDBase: h.incarnation >> 2}, h.state)
	if err != nil {
		h.Failf("%v", err)
	}
	if h.sim.NewApp != nil {
		h.app = h.sim.NewApp(h)
	}
	return driver.Application{
		Deliver: h.deliver, OnView: h.onView, Snapshot: h.takeSnapshot, Restore: h.restore,
		NextDeadline: func() time.Time { return driver.MicrosToTime(h.state.DeadlineMicros) }, OnTimer: h.onTimer,
		CheckGap: func(after, resume uint64) error { return fmt.Errorf("gap from %d to %d", after, resume) },
	}
}

func (h *Host) deliver(message *driver.Message) {
	if err := h.replica.Deliver(tomcast.Message(*message)); err != nil {
		h.Failf("index %d: %v", message.Index, err)
	}
	if h.state.Last.SendNumber%16 == 0 {
		h.state.DeadlineMicros = driver.TimeToMicros(message.GroupTime.Add(30 * time.Millisecond))
	}
	h.sim.oracle.checkApplied(h, message)
	if h.state.Last.IsForApp && h.app != nil {
		h.app.Deliver(message.Index, h.state.Last.Data)
	}
}

func (h *Host) onTimer(now time.Time) {
	h.state.DeadlineMicros = 0
	h.state.TimerTimes += driver.TimeToMicros(now)
	h.sim.counts[Timers]++
}

func (h *Host) onView(view membership.View, _ time.Time) {
	h.replica.OnView(tomcast.View{Epoch: view.Epoch.Counter, Recovered: time.UnixMicro(int64(view.RecoveredMicros))})
	if h.app != nil {
		h.app.View(view)
	}
}

// takeSnapshot writes the App's state, with its length, before the replica's.
func (h *Host) takeSnapshot() (driver.Snapshot, error) {
	var appState []byte
	if h.app != nil {
		appState = h.app.Snapshot()
	}
	captured, err := h.replica.Snapshot()
	writeReplica := captured.Write
	captured.Write = func(writer io.Writer) error {
		_, err := writer.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(appState))), appState...))
		return cmp.Or(err, writeReplica(writer))
	}
	return driver.Snapshot(captured), err
}

func (h *Host) restore(reader io.Reader) error {
	h.Logf("restores a snapshot")
	var length uint32
	if err := binary.Read(reader, binary.BigEndian, &length); err != nil {
		return err
	}
	appState := make([]byte, length)
	if _, err := io.ReadFull(reader, appState); err != nil {
		return err
	}
	if h.app != nil {
		h.app.Restore(appState)
	}
	return h.replica.Restore(reader)
}
