// Package history defines the entries that the group puts in order, and the
// replicated metadata that the protocol derives from that order. It has no I/O.
package history

import (
	"cmp"
	"fmt"
	"hash/crc32"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// Kind says what an entry's body holds.
type Kind uint8

// The values are stored, so they never change.
const (
	Messages    Kind = iota // a batch of the application's messages
	NewView                 // a view; the last entry of its base
	Checkpoint              // empty; every node takes a snapshot here
	Removal                 // a voter to remove from the voter set
	Noop                    // empty; its acks show that a view is established
	StateCheck              // empty; every node computes its state's digest here
	VersionGate             // the lowest application version among connected nodes
	Timer                   // empty; it advances group time to the application's deadline
)

// entryOverhead is what an entry costs besides its body, so that limits in
// bytes also bound a history of empty messages.
const entryOverhead = 192

// Entry is one item of the total order. It is immutable once it has a
// timestamp, so the sockets, the log and the application can all share it.
type Entry struct {
	membership.EntryID
	Kind Kind
	// Session and Sequence identify the entry across view changes and resends,
	// which give it a new timestamp. Sequence counts from 1.
	Session  Session
	Sequence uint64
	// UnixMicros is the issuer's estimate of the group time, or 0.
	UnixMicros   uint64
	MessageCount uint32
	Key          *Key
	BodyChecksum uint32
	Body         []byte
}

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewViewEntry returns the entry that ends the base of view.
func NewViewEntry(view membership.View, timestamp clock.Timestamp) *Entry {
	body := codec.Encode(&view)
	return &Entry{Epoch: view.Epoch, Timestamp: timestamp, Kind: NewView, BodyChecksum: Checksum(body), Body: body}
}

// View decodes a NewView entry that has passed Validate.
func (e *Entry) View() membership.View {
	view, _ := decodeView(e.Body)
	return view
}

// decodeView accepts both stored formats. A body is never re-encoded, because
// the running hash covers it.
func decodeView(body []byte) (view membership.View, err error) {
	err = codec.Decode(body, &view)
	if err != nil {
		err = (&codec.Coder{Format1: true}).Decode(body, &view)
	}
	return view, err
}

// AppVersion is the body of a VersionGate entry.
type AppVersion uint32

// Code implements [codec.Value].
func (v *AppVersion) Code(c *codec.Coder) { codec.Uint(c, v) }

// Sender returns the node that sent the entry. It differs from the timestamp's
// process if the entry was forwarded.
func (e *Entry) Sender() clock.ProcessID { return cmp.Or(e.Session.Sender, e.Timestamp.Process) }

// Size is what the entry counts for against limits.
func (e *Entry) Size() uint64 { return uint64(len(e.Body)) + entryOverhead }

// CodeHeader codes all but the body.
func (e *Entry) CodeHeader(c *codec.Coder) {
	e.EntryID.Code(c)
	codec.Uint(c, &e.Kind)
	codec.Uint(c, &e.Session.ID)
	codec.Uint(c, &e.Sequence)
	codec.Uint(c, &e.MessageCount)
	codec.Optional(c, &e.Key, func(c *codec.Coder, key *Key) { key.Code(c) })
	codec.Uint(c, &e.BodyChecksum)
	c.Extension(func() {
		codec.Uint(c, &e.Session.Sender)
		codec.Uint(c, &e.Session.Start)
		codec.Uint(c, &e.UnixMicros)
		if e.Key != nil {
			codec.Uint(c, &e.Key.TTLSeconds)
		}
	})
}

// Code implements [codec.Value]. The caller writes Body after the encoding.
func (e *Entry) Code(c *codec.Coder) {
	e.CodeHeader(c)
	c.BytesHead(&e.Body)
}

// Validate checks an entry from a peer or a backup, before it is acknowledged.
func (e *Entry) Validate() error {
	if Checksum(e.Body) != e.BodyChecksum {
		return fmt.Errorf("%w: the body of entry %v does not match its checksum", codec.ErrMalformed, e.Timestamp)
	}
	if !e.hasValidBody() {
		return fmt.Errorf("%w: the body of entry %v is not valid for kind %d", codec.ErrMalformed, e.Timestamp, e.Kind)
	}
	return nil
}

func (e *Entry) hasValidBody() bool {
	if e.Kind == Messages {
		return isWellFormedBatch(e.Body, e.MessageCount)
	}
	var err error
	switch e.Kind {
	case NewView:
		_, err = decodeView(e.Body)
	case Removal:
		err = codec.Decode(e.Body, new(membership.Voter))
	case VersionGate:
		err = codec.Decode(e.Body, new(AppVersion))
	case Checkpoint, Noop, StateCheck, Timer:
	default:
		return false
	}
	return err == nil && e.MessageCount == 0
}

// Delivered is an entry at its position in the history.
type Delivered struct {
	*Entry
	// Duplicate marks an entry that has no effect, such as a resend of an earlier
	// one. Its messages get no index, and the application never sees them.
	Duplicate bool
	// First is the index of its first message, if it has any.
	First uint64
	After membership.Position
}

// Locate returns entry e as delivered after position. The running hash does not
// depend on duplicate, so it can be computed without the [Metadata].
func Locate(position membership.Position, e *Entry, duplicate bool) Delivered {
	first := position.Index + 1
	position.Entries++
	position.Bytes += e.Size()
	position.Timestamp = e.Timestamp
	position.UnixMicros = max(position.UnixMicros, e.UnixMicros)
	if e.Kind == NewView {
		// A recovery may lose the latest messages. Skipping their indexes lets a
		// reader that saw one find out, instead of mixing two histories.
		position.Index = max(position.Index, e.View().RecoveredMicros)
	} else if !duplicate {
		position.Messages += uint64(e.MessageCount)
		position.Index += uint64(e.MessageCount)
	}
	for _, word := range [...]uint64{
		uint64(e.Timestamp.Time), uint64(e.Timestamp.Process)<<32 | uint64(e.BodyChecksum), e.Session.ID + uint64(e.Kind), e.Epoch.Counter,
	} {
		position.Hash = (position.Hash ^ word) * 0x9e3779b97f4a7c15
		position.Hash ^= position.Hash >> 29
	}
	return Delivered{Entry: e, Duplicate: duplicate, First: first, After: position}
}

// SkipsIndex reports whether the entry is a recovery that lost the message at index.
func (d Delivered) SkipsIndex(index uint64) bool {
	return d.Kind == NewView && d.First <= index && index < d.After.Index
}
