package engine

import (
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// StoredState is what a node's storage held when it was opened.
type StoredState struct {
	State    membership.State
	Metadata *history.Metadata
	// Undelivered is the undelivered part of the installed view, in timestamp order.
	Undelivered []*history.Entry
	// RetiredEntries is what Undelivered was when the store gave up its vote, if it has
	// installed no view since. The group may have delivered them, so Recover keeps them.
	RetiredEntries []*history.Entry
	// FullyAcked is the latest entry known to have had every member's ack.
	FullyAcked membership.EntryID
	// Quarantined is set if files were ever quarantined as corrupt. Such a
	// directory once held data, so it must not help to bootstrap an empty group.
	Quarantined bool
}

// StorageOp is one change that the engine asks of storage. At most one of its
// first four fields is set. Storage must carry out ops in order.
type StorageOp struct {
	// Entry is appended to the log, undelivered.
	Entry *history.Entry
	// Deliver commits an Entry that was written before to its position.
	Deliver history.Delivered
	// State replaces the node's stored state.
	State *membership.State
	// Chunk is the next piece of a peer's snapshot. The last one replaces the
	// whole history with that snapshot.
	Chunk *wire.SnapshotChunk

	// FullyAcked marks a delivery for which every member's ack was seen.
	FullyAcked bool
	// SyncSequence, if not 0, requests a sync and is returned in [WriteResult].
	SyncSequence uint64
	// Synced, if set, also requests a sync, and is closed after it.
	Synced chan struct{}
}

// NeedsSync reports whether anything waits for the op to be durable.
func (op *StorageOp) NeedsSync() bool { return op.SyncSequence != 0 || op.Synced != nil }

// WriteResult is the result of carrying out a list of [StorageOp].
type WriteResult struct {
	// SyncSequence is the highest in the list. All earlier ops are durable too.
	SyncSequence uint64
	// After a snapshot's last chunk, either Installed or Rejected is set.
	Installed *history.Metadata
	Rejected  error
	// Unusable means that the rejected snapshot is intact, but that this
	// application cannot resume from it.
	Unusable bool
}
