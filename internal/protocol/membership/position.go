package membership

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
)

// MaxUndelivered bounds a list of undelivered entries. Send windows keep real lists
// far shorter.
const MaxUndelivered = 1 << 16

// EntryID identifies an update, or a view's own entry. A timestamp alone would not:
// an update that a view change dropped may share one with a later update.
type EntryID struct {
	Epoch     Epoch
	Timestamp clock.Timestamp
}

// Code implements [codec.Value].
func (id *EntryID) Code(c *codec.Coder) {
	id.Epoch.Code(c)
	c.Timestamp(&id.Timestamp)
}

// Position is a point in the delivered history. Two nodes at equal positions
// have delivered the same entries.
type Position struct {
	Entries   uint64          // how many entries lie before it,
	Messages  uint64          // how many messages,
	Bytes     uint64          // and about how many bytes
	Index     uint64          // of the last message; equal to Messages until a recovery raises it
	Timestamp clock.Timestamp // of the last entry; timestamps rise along the history
	// UnixMicros is the group time: the highest with which any entry so far was stamped.
	UnixMicros uint64
	Hash       uint64 // of all the entries, in order
}

// Code implements [codec.Value].
func (p *Position) Code(c *codec.Coder) {
	codec.Uint(c, &p.Entries)
	codec.Uint(c, &p.Messages)
	codec.Uint(c, &p.Index)
	codec.Uint(c, &p.Bytes)
	c.Timestamp(&p.Timestamp)
	codec.Uint(c, &p.Hash)
	c.Extension(func() { codec.Uint(c, &p.UnixMicros) })
}
