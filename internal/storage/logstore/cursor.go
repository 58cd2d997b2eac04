package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// ErrPayloadModified means that the only copy of an entry no longer matches its
// checksum, because the application wrote to memory that it shares with the store.
var ErrPayloadModified = errors.New("a message's payload was modified after delivery: Deliver and History readers must copy Payload before changing it")

const readAheadBytes = 1 << 20

// Cursor reads the delivered history in order, from the cache or the log. It
// holds no file open, and is not safe for concurrent use.
type Cursor struct {
	store      *Store
	skip       func(membership.Position) bool
	entryCount uint64 // entries before the next one
	// copyCached makes Next verify and return a private copy of a cached entry,
	// which the application cannot modify afterwards.
	copyCached bool
	// The cache is not used before bypassCacheUntil entries, because it has a modified entry.
	bypassCacheUntil uint64

	batch       []history.Delivered
	batchOffset int
	scanner     *logScanner // nil if batch is from the cache
}

// Seek returns a cursor at the first entry whose After position is not skipped,
// or at the base if that is later. skip must hold for a prefix of the history.
func (s *Store) Seek(skip func(after membership.Position) bool) *Cursor {
	return &Cursor{store: s, skip: skip, entryCount: s.index.seek(skip)}
}

// ReadAfter returns a cursor at the entry after the first entryCount. If that is
// before the base, Next returns [ErrDropped].
func (s *Store) ReadAfter(entryCount uint64) *Cursor {
	return &Cursor{store: s, skip: func(membership.Position) bool { return false }, entryCount: entryCount}
}

// Next returns the next entry, with a verified checksum. The caller must not
// modify it. At the end Next returns io.EOF, and may be called again after more
// deliveries. Its other errors match [ErrDropped], [wal.ErrCorrupt] or
// [ErrPayloadModified], or are from the FS. It may block on the disk.
func (c *Cursor) Next() (history.Delivered, error) {
	for {
		if c.batchOffset == len(c.batch) {
			if err := c.readBatch(); err != nil {
				return history.Delivered{}, err
			}
			continue
		}
		delivery := c.batch[c.batchOffset]
		if delivery.After.Entries <= c.entryCount || c.skip(delivery.After) {
			c.batchOffset++
			c.entryCount = max(c.entryCount, delivery.After.Entries)
			continue
		}
		if c.scanner == nil {
			entry, err := c.verifyCached(delivery)
			if err != nil {
				return history.Delivered{}, err
			}
			if entry == nil {
				c.clearBatch()
				continue
			}
			delivery.Entry = entry
		}
		c.batchOffset++
		c.entryCount++
		return delivery, nil
	}
}

// verifyCached returns a cached entry if it is unmodified, or else its copy in
// the log. It returns nil if the cursor must scan the log for that copy.
func (c *Cursor) verifyCached(delivery history.Delivered) (*history.Entry, error) {
	entry := delivery.Entry
	if c.copyCached {
		entry = new(*entry)
		entry.Body = bytes.Clone(entry.Body)
	}
	if history.Checksum(entry.Body) == entry.BodyChecksum {
		return entry, nil
	}
	if writer := c.store.writer; writer != nil {
		location, isPending := writer.findPending(entry.EntryID)
		committed, err := writer.flush(false)
		switch {
		case err != nil:
			return nil, err
		case isPending:
			return new(recordDecoder).readEntry(c.store.log, location)
		case committed.Entries > c.entryCount:
			c.bypassCacheUntil = committed.Entries
			return nil, nil
		}
	}
	return nil, fmt.Errorf("at index %d: %w", delivery.First, ErrPayloadModified)
}

func (c *Cursor) clearBatch() {
	clear(c.batch)
	c.batch = c.batch[:0]
	c.batchOffset = 0
}

func (c *Cursor) readBatch() (err error) {
	c.clearBatch()
	c.batch, err = c.store.index.readCache(c.batch, c.entryCount)
	if c.entryCount < c.bypassCacheUntil {
		c.clearBatch()
	}
	if err != nil || len(c.batch) > 0 {
		c.scanner = nil
		return err
	}
	if c.scanner == nil {
		start, found := c.store.index.findEntry(c.entryCount)
		if !found {
			return ErrDropped // a concurrent compaction
		}
		c.scanner = newLogScanner(c.store.log, start.location)
	}
	c.batch, err = c.scanner.readCommit(c.batch, c.entryCount)
	if err != nil {
		c.clearBatch()
		c.scanner = nil
	}
	return err
}

// logScanner reads the log forward, and resolves each commit record to its entries.
type logScanner struct {
	log     *wal.Log
	reader  *wal.Reader
	decoder recordDecoder
	scanned map[wal.Location]*history.Entry // not yet listed by a commit record
}

func newLogScanner(log *wal.Log, start wal.Location) *logScanner {
	return &logScanner{log: log, reader: log.NewReader(start, readAheadBytes), scanned: map[wal.Location]*history.Entry{}}
}

// readCommit appends the entries of the next commit record to batch, unless
// they are all among the first entryCount.
func (s *logScanner) readCommit(batch []history.Delivered, entryCount uint64) ([]history.Delivered, error) {
	for {
		record, err := s.reader.Next()
		if errors.Is(err, io.EOF) {
			return batch, ErrDropped // a peer's snapshot has just replaced this log
		}
		if err != nil {
			return batch, err
		}
		switch record.Kind {
		case kindStart:
			clear(s.scanned) // bounds the entries that are never delivered
		case kindEntry:
			entry, err := s.decoder.decodeEntry(record)
			if err != nil {
				return batch, err
			}
			s.scanned[record.Location] = entry
		case kindCommit:
			return s.resolveCommit(batch, record, entryCount)
		}
	}
}

func (s *logScanner) resolveCommit(batch []history.Delivered, record wal.Record, entryCount uint64) ([]history.Delivered, error) {
	var commit commitRecord
	if err := s.decoder.decode(record, &commit); err != nil {
		return batch, err
	}
	if commit.before.Entries > entryCount {
		return batch, ErrDropped
	}
	if commit.after.Entries <= entryCount {
		for _, item := range commit.items {
			delete(s.scanned, item.location)
		}
		return batch, nil
	}
	position := commit.before
	for _, item := range commit.items {
		entry, err := s.takeEntry(item.location)
		if err != nil {
			return batch, err
		}
		delivery := history.Locate(position, entry, item.duplicate)
		batch = append(batch, delivery)
		position = delivery.After
	}
	if position != commit.after {
		return batch, record.Location.NewCorruptionError("the commit record does not match its entries")
	}
	return batch, nil
}

func (s *logScanner) takeEntry(location wal.Location) (*history.Entry, error) {
	entry, found := s.scanned[location]
	if !found {
		return s.decoder.readEntry(s.log, location)
	}
	delete(s.scanned, location)
	return entry, nil
}
