package engine

import "github.com/tomcast/tomcast/internal/protocol/history"

// write asks for a change that nothing waits for.
func (e *Engine) write(op StorageOp) {
	if !e.cfg.InMemory {
		e.out.Writes = append(e.out.Writes, op)
	}
}

// writeAndSync asks for a change, and runs callback, which may be nil, once it is durable.
func (e *Engine) writeAndSync(op StorageOp, callback func()) {
	if e.cfg.InMemory && op.Chunk == nil {
		e.syncs.immediate = append(e.syncs.immediate, callback)
		return
	}
	op.SyncSequence = e.syncs.request(syncWaiter{callback: callback}, e.now)
	e.out.Writes = append(e.out.Writes, op)
}

// storeUpdate lets the ordering core acknowledge an update once it is durable.
func (e *Engine) storeUpdate(entry *history.Entry, number uint64) {
	if !e.cfg.InMemory {
		waiter := syncWaiter{core: e.activeView.core, issuer: entry.Timestamp.Process, number: number}
		e.write(StorageOp{Entry: entry, SyncSequence: e.syncs.request(waiter, e.now)})
	}
}

// saveState stores the state as it now is, and runs callback once it is durable.
func (e *Engine) saveState(callback func()) {
	e.writeAndSync(e.buildStateOp(), callback)
	e.needsEvaluation = true
}

// WriteAppliedPosition asks to store how far applications are known to have progressed,
// which decides what the next run marks as a replay. Each tick calls it, and a
// driver calls it once more when its application has stopped.
func (e *Engine) WriteAppliedPosition() {
	if min(e.knownApplied, e.metadata.Entries) > e.state.AppliedEntries {
		e.write(e.buildStateOp())
	}
}

func (e *Engine) buildStateOp() StorageOp {
	e.updateAckWatermarks()
	e.state.AppliedEntries = min(e.knownApplied, e.metadata.Entries)
	state := e.state
	state.Base = nil
	for _, entry := range e.undelivered {
		if entry.Epoch != state.Installed.Epoch || entry.Kind == history.NewView {
			state.Base = append(state.Base, entry.EntryID)
		}
	}
	return StorageOp{State: &state}
}
