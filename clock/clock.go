// Package clock provides Lamport's logical clock and the timestamps that put
// all events of a group in one order.
package clock

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// ProcessID names one process of a group. Zero means no process.
type ProcessID uint32

// Time is a reading of a Lamport clock.
type Time uint64

// Clock is a Lamport clock. The zero value reads 0. It is not safe for
// concurrent use.
type Clock struct{ now Time }

// At returns a clock that reads t.
func At(t Time) Clock { return Clock{now: t} }

// Now reads the clock without advancing it.
func (c *Clock) Now() Time { return c.now }

// Tick counts a local event, such as issuing or sending, and returns its time.
func (c *Clock) Tick() Time {
	c.now++
	return c.now
}

// Receive counts the receipt of a message that was sent at the given time, so
// that whatever happens next is later than the send.
func (c *Clock) Receive(sent Time) Time {
	c.now = max(c.now, sent) + 1
	return c.now
}

// Timestamp is a clock reading made unique by the process that took it. It is
// written "3.1": time 3 at process 1.
type Timestamp struct {
	Time    Time
	Process ProcessID
}

// Compare orders timestamps by time, and breaks a tie by the smaller process ID.
func (t Timestamp) Compare(u Timestamp) int {
	if t.Time != u.Time {
		return cmp.Compare(t.Time, u.Time)
	}
	return cmp.Compare(t.Process, u.Process)
}

// Before reports whether t is earlier than u.
func (t Timestamp) Before(u Timestamp) bool {
	return t.Time < u.Time || t.Time == u.Time && t.Process < u.Process
}

// IsZero reports whether t is the zero timestamp, which is before all others.
func (t Timestamp) IsZero() bool { return t == Timestamp{} }

func (t Timestamp) String() string {
	b, _ := t.MarshalText()
	return string(b)
}

// AppendText appends the text form of t to b.
func (t Timestamp) AppendText(b []byte) ([]byte, error) {
	b = strconv.AppendUint(b, uint64(t.Time), 10)
	return strconv.AppendUint(append(b, '.'), uint64(t.Process), 10), nil
}

// MarshalText returns the text form of t.
func (t Timestamp) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// UnmarshalText parses the text form.
func (t *Timestamp) UnmarshalText(text []byte) error {
	timeText, processText, _ := strings.Cut(string(text), ".")
	time, errTime := strconv.ParseUint(timeText, 10, 64)
	process, errProcess := strconv.ParseUint(processText, 10, 32)
	if errTime != nil || errProcess != nil {
		return fmt.Errorf("timestamp %q is not of the form time.process, such as 3.1", text)
	}
	*t = Timestamp{Time(time), ProcessID(process)}
	return nil
}
