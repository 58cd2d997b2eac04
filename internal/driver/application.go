package driver

import (
	"io"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// Application is the state that the ordered messages are applied to. Any callback may
// be nil. Package tomcast documents them, and has a public type for each one here.
type Application struct {
	// Deliver must not keep the pointer, which saves copying each message twice.
	Deliver      func(*Message)
	OnView       func(view membership.View, groupTime time.Time)
	Snapshot     func() (Snapshot, error)
	Restore      func(io.Reader) error
	NextDeadline func() time.Time
	OnTimer      func(now time.Time)
	// AppliedIndex is the last message that the application has from earlier runs.
	AppliedIndex uint64
	// BootstrappedMicros, unless 0, identifies the history that AppliedIndex refers to.
	BootstrappedMicros uint64
	// CheckGap says whether the application may skip the messages after one index up
	// to another. It may be called from any worker.
	CheckGap func(after, resume uint64) error
}

// Message is convertible to tomcast.Message.
type Message struct {
	Index     uint64
	Timestamp clock.Timestamp
	Sender    clock.ProcessID
	Replay    bool
	Keyed     bool
	KeyTTL    time.Duration
	GroupTime time.Time
	Payload   []byte
}

// NewMessage returns the first message of an entry, without its payload.
func NewMessage(entry history.Delivered) Message {
	message := Message{
		Index: entry.First, Timestamp: entry.Timestamp, Sender: entry.Sender(), Keyed: entry.Key != nil,
		GroupTime: MicrosToTime(entry.After.UnixMicros),
	}
	if entry.Key != nil {
		message.KeyTTL = max(time.Duration(entry.Key.TTLSeconds)*time.Second, history.DefaultKeyTTL)
	}
	return message
}

// MicrosToTime converts Unix microseconds, and 0 to the zero time.
func MicrosToTime(unixMicros uint64) time.Time {
	if unixMicros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(unixMicros)).UTC()
}

// TimeToMicros rounds up, so that a deadline is never early. Only the zero time gives 0.
func TimeToMicros(t time.Time) uint64 {
	const maxSeconds = 1 << 40 // far beyond any deadline, and far from overflow
	switch seconds := t.Unix(); {
	case t.IsZero():
		return 0
	case seconds < 0:
		return 1
	case seconds > maxSeconds:
		return maxSeconds * 1e6
	}
	return max(1, uint64(t.Add(time.Microsecond-1).UnixMicro()))
}

// Snapshot is convertible to tomcast.Snapshot.
type Snapshot struct {
	Write              func(io.Writer) error
	Digest             func() uint64
	DigestWithoutWrite bool
	Schema             uint64
}
