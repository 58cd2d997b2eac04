package logstore

import (
	"errors"
	"io"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/backup"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// The kinds of log record. The values are stored, so they never change.
const (
	kindStart         uint8 = iota + 1 // startRecord; the first in every segment
	kindState                          // membership.State
	kindEntry                          // history.Entry
	kindCommit                         // commitRecord
	kindInstall                        // membership.Position of a peer's snapshot that replaces the history
	kindInstallIntent                  // membership.Position of such a snapshot, before its file is renamed
	kindBase                           // baseRecord; since format 2
)

const maxCommitItems = 4096

// startRecord repeats what recovery needs from earlier segments, so that they
// can be dropped.
type startRecord struct {
	state       membership.State
	committed   membership.Position
	application string

	// Since format 2:
	base    baseRecord
	archive bool
	// lastPending is the latest undelivered entry of the installed view in an
	// earlier segment. It lets recovery detect the loss of that segment.
	lastPending membership.EntryID
}

func (r *startRecord) Code(c *codec.Coder) {
	r.state.Code(c)
	r.committed.Code(c)
	c.String(&r.application, backup.MaxApplicationBytes)
	c.Extension(func() {
		r.base.Code(c)
		c.Bool(&r.archive)
		r.lastPending.Code(c)
	})
}

// baseRecord says where the history must start. It is synced before compaction
// removes a file, so recovery can distinguish compaction from a lost file.
type baseRecord struct {
	entryCount uint64
	// hadInitialSnapshot means that the log alone does not determine the
	// application's state. It stays set after that snapshot is compacted.
	hadInitialSnapshot bool
}

func (r *baseRecord) Code(c *codec.Coder) {
	c.Extension(func() {
		codec.Uint(c, &r.entryCount)
		c.Bool(&r.hadInitialSnapshot)
	})
}

// commitRecord delivers the entries at the given locations, in order.
type commitRecord struct {
	before, after membership.Position
	fullyAcked    membership.EntryID // the latest entry known to have every member's ack
	items         []commitItem
}

type commitItem struct {
	location  wal.Location
	duplicate bool
}

func (r *commitRecord) Code(c *codec.Coder) {
	r.before.Code(c)
	r.after.Code(c)
	r.fullyAcked.Code(c)
	codec.Slice(c, &r.items, maxCommitItems, func(c *codec.Coder, item *commitItem) {
		codec.Uint(c, &item.location.Segment)
		codec.Uint(c, &item.location.Offset)
		c.Bool(&item.duplicate)
	})
	c.Extension(func() {})
}

// recordDecoder decodes each record in the format of its segment. Every decode
// of log data goes through it.
type recordDecoder struct{ coder codec.Coder }

func (d *recordDecoder) decode(record wal.Record, value codec.Value) error {
	d.coder.Format1 = record.Format == wal.Format1
	if err := d.coder.Decode(record.Data, value); err != nil {
		return record.Location.NewCorruptionError("%v", err)
	}
	return nil
}

// decodeEntry returns an entry whose Body aliases record.Data.
func (d *recordDecoder) decodeEntry(record wal.Record) (*history.Entry, error) {
	if record.Kind != kindEntry {
		return nil, record.Location.NewCorruptionError("record has kind %d, expected an entry", record.Kind)
	}
	entry := new(history.Entry)
	return entry, d.decode(record, entry)
}

func (d *recordDecoder) readEntry(log *wal.Log, location wal.Location) (*history.Entry, error) {
	record, err := log.NewReader(location, 0).Next()
	if errors.Is(err, io.EOF) {
		return nil, location.NewCorruptionError("the log ends before this entry")
	}
	if err != nil {
		return nil, err
	}
	return d.decodeEntry(record)
}
