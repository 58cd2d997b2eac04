package tomcast

import (
	"context"
	"errors"
	"io"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
)

// Reader reads the messages that a node has delivered, whether it is ready or not. It
// holds nothing back and needs no closing. It is not safe for concurrent use.
type Reader struct {
	node   *Node
	store  *logstore.Store // the one that cursor reads
	cursor *logstore.Cursor
	after  uint64  // the last index returned
	next   Message // without its payload, which is first in rest
	rest   []byte
}

// History returns a reader of the messages after an index.
func (n *Node) History(after uint64) *Reader { return &Reader{node: n, after: after} }

// Next returns the next message, or io.EOF if there is none yet. A reader that
// has fallen behind what is kept gets a [*DroppedError], never a gap.
func (r *Reader) Next() (Message, error) {
	for {
		for len(r.rest) > 0 {
			message := r.next
			message.Payload, r.rest = history.NextMessage(r.rest)
			r.next.Index++
			if message.Index > r.after {
				r.after = message.Index
				return message, nil
			}
		}
		if err := r.readEntry(); err != nil {
			return Message{}, err
		}
	}
}

func (r *Reader) readEntry() error {
	if err := r.node.Err(); err != nil {
		return err
	}
	if store := r.node.driver.Store(); r.cursor == nil || store != r.store {
		if err := r.seek(store); err != nil {
			return err
		}
	}
	entry, err := r.cursor.Next()
	switch {
	case errors.Is(err, logstore.ErrDropped):
		r.cursor = nil // what was dropped may have held no message
		return nil
	case errors.Is(err, io.EOF):
		return err
	case err != nil:
		r.cursor = nil
		r.node.driver.CheckReadError(r.store, err)
		return err
	case entry.Duplicate:
	case entry.SkipsIndex(r.after):
		r.cursor = nil
		return driver.NewLostIndexError(r.after, entry)
	case entry.Kind == history.Messages:
		r.next = Message(driver.NewMessage(entry))
		r.rest = entry.Body
	default:
		r.after = max(r.after, entry.After.Index)
	}
	return nil
}

func (r *Reader) seek(store *logstore.Store) error {
	after := r.after
	r.store = store
	r.cursor = store.Seek(func(position membership.Position) bool { return position.Index <= after })
	if base, _ := store.Bounds(); base.Index > after {
		r.cursor = nil
		return &DroppedError{After: after, Resume: base.Index}
	}
	return nil
}

// Wait returns once Next has something other than io.EOF to return.
func (r *Reader) Wait(ctx context.Context) error {
	return r.node.waitUntil(ctx, &r.node.driver.Grown, func() bool {
		_, end := r.node.driver.Store().Bounds()
		return end.Index > r.after
	})
}
