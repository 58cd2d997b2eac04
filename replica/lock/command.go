package lock

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tomcast/tomcast/internal/codec"
)

// Limits. They are constants because every replica must agree on them.
const (
	// MinTTL is the shortest TTL of a lease.
	MinTTL = 100 * time.Millisecond
	// MaxTTL is the longest TTL, and how long a recovered group grants nothing.
	// Leases renew themselves, so it does not limit the work.
	MaxTTL = time.Minute
	// MaxName is the most bytes in a lock's name, a lease's ID or its owner.
	MaxName = 256
	// MaxLeases is the most leases in a table, counting holders and waiters.
	MaxLeases = 1 << 20

	maxExpiriesPerCommand = 8192
)

// Op is the operation of a [Command].
type Op uint8

const (
	// OpAcquire appends a lease to a lock's wait queue, or renews it if it is
	// already queued. The lease at the head of the queue holds the lock.
	OpAcquire Op = iota + 1
	// OpTry is OpAcquire, but adds no lease that would have to wait.
	OpTry
	// OpRenew restarts the TTL of a lease that still holds or waits.
	OpRenew
	// OpRelease ends a lease. Given a TTL, it leaves a tombstone for that long, so
	// that a delayed OpAcquire with the same ID does nothing.
	OpRelease
	// OpExpire ends the leases whose latest renewal number is in Renewals.
	OpExpire
)

// Command is one change to a [Table]. A [Service] creates commands, and a state
// machine only has to pass them to [Table.Apply]. Each is safe to repeat.
type Command struct {
	Op Op
	// Name is the lock's. ID is the lease's: its holder chooses it at random, and
	// never reuses it.
	Name, ID string
	// Owner describes the holder in [Info] and in logs, and has no other effect.
	Owner    string
	TTL      time.Duration
	Renewals []uint64
}

func (c *Command) leaseKey() leaseKey { return leaseKey{c.Name, c.ID} }

func (c *Command) isAcquire() bool { return c.Op == OpAcquire || c.Op == OpTry }

// Check returns [ErrInvalid] for a holder's command that a table would ignore.
func (c *Command) Check() error {
	switch {
	case c.Op < OpAcquire || c.Op > OpRelease:
		return fmt.Errorf("%w: Op is %d: expected OpAcquire, OpTry, OpRenew or OpRelease", ErrInvalid, c.Op)
	case !isValidName(c.Name):
		return newNameError("name", c.Name)
	case !isValidName(c.ID):
		return newNameError("id", c.ID)
	case c.Owner != "" && !isValidName(c.Owner):
		return newNameError("owner", c.Owner)
	case (c.isAcquire() || c.TTL != 0) && (c.TTL < MinTTL || c.TTL > MaxTTL):
		return fmt.Errorf("%w: ttl is %v: expected %v to %v; for longer work the lease is renewed", ErrInvalid, c.TTL, MinTTL, MaxTTL)
	}
	return nil
}

// isValidName rejects invisible differences between names. Otherwise a trailing
// carriage return in one script would give it a separate lock.
func isValidName(name string) bool {
	return name != "" && len(name) <= MaxName && utf8.ValidString(name) && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) || r == '\uFEFF' })
}

func newNameError(field, value string) error {
	return fmt.Errorf("%w: %s is %.40q: expected 1 to %d bytes of UTF-8 without control characters, a byte order mark, or leading or trailing white space",
		ErrInvalid, field, value, MaxName)
}

// AppendBinary appends the command's encoding to b. It never fails.
func (c Command) AppendBinary(b []byte) ([]byte, error) {
	return new(codec.Coder).Append(b, (*commandLayout)(&c)), nil
}

// MarshalBinary returns the command's encoding. It never fails.
func (c Command) MarshalBinary() ([]byte, error) { return c.AppendBinary(nil) }

// UnmarshalBinary decodes what MarshalBinary returned. It does not retain b.
func (c *Command) UnmarshalBinary(b []byte) error { return codec.Decode(b, (*commandLayout)(c)) }

// commandLayout keeps the Code method out of the public API.
type commandLayout Command

func (l *commandLayout) Code(c *codec.Coder) {
	codec.Uint(c, &l.Op)
	c.String(&l.Name, MaxName)
	c.String(&l.ID, MaxName)
	c.String(&l.Owner, MaxName)
	codeTTL(c, &l.TTL)
	codec.Slice(c, &l.Renewals, maxExpiriesPerCommand, codec.Uint[uint64])
}

func codeTTL(c *codec.Coder, ttl *time.Duration) {
	nanoseconds := uint64(*ttl)
	codec.Uint(c, &nanoseconds)
	if c.Decoding() {
		*ttl = time.Duration(nanoseconds)
	}
}

// Status is the state of a lease. The zero Status is that of a lease that neither
// holds nor waits.
type Status struct {
	Waiting bool
	// Token is above 0 while the lease holds the lock.
	Token uint64
}

// Guard identifies one grant of a lock. Put it in a command, and have the state
// machine call [Table.Check].
type Guard struct {
	Name  string
	Token uint64
}
