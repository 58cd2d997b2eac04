package main

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tomcast/tomcast/bench/workload"
)

const (
	// tick gives the etcd server's defaults: a heartbeat every 100 ms, and an
	// election timeout of 1 s.
	tick = 100 * time.Millisecond
	// The log in memory is compacted after this many applied entries or bytes.
	compactEntries = 64 << 10
	compactBytes   = 16 << 20
	// trailing entries stay, for a new leader to send to the other survivor.
	trailingEntries = 64
)

// node drives a RawNode from one goroutine.
type node struct {
	self    int
	raft    *raft.RawNode
	storage *storage
	wal     *wal // nil in memory
	state   *workload.State
	client  *client
	inbox   chan raftpb.Message
	links   map[uint64]*link
	reader  reader

	leader             uint64
	applied, compacted uint64
	appliedBytes       int // since the last compaction
}

func (n *node) run() error {
	ticks := time.Tick(tick)
	for {
		n.propose()
		n.reader.startRequested(n.raft, n.leader)
		if n.raft.HasReady() {
			if err := n.handleReady(n.raft.Ready()); err != nil {
				return err
			}
		} else {
			select {
			case m := <-n.inbox:
				n.step(m)
			case <-n.client.wake:
			case <-ticks:
				n.raft.Tick()
			}
		}
		for range len(n.inbox) {
			n.step(<-n.inbox)
		}
	}
}

// step ignores rejections, which to Raft are lost messages. The final count shows
// any proposal that was lost unnoticed.
func (n *node) step(m raftpb.Message) { _ = n.raft.Step(m) }

// propose puts all waiting proposals in one message. A follower forwards it.
func (n *node) propose() {
	if n.leader == raft.None {
		return
	}
	if entries := n.client.takeProposals(); len(entries) > 0 {
		n.step(raftpb.Message{Type: raftpb.MsgProp, From: toRaftID(n.self), Entries: entries})
	}
}

func (n *node) handleReady(ready raft.Ready) error {
	if ready.SoftState != nil && ready.Lead != n.leader {
		n.leader = ready.Lead
		n.client.failOutstanding()
		n.reader.complete(errLeaderChanged)
	}
	// A leader may write to its disk while its followers write to theirs.
	isLeader := n.leader == toRaftID(n.self)
	if isLeader {
		n.send(ready.Messages)
	}
	n.apply(ready.CommittedEntries)
	n.reader.advance(ready.ReadStates, n.applied)
	if n.wal != nil && ready.MustSync {
		n.state.Faults.BeforeSync()
		if err := n.wal.save(ready.HardState, ready.Entries); err != nil {
			return err
		}
	}
	if !isLeader {
		n.send(ready.Messages)
	}
	n.storage.append(ready.Entries)
	n.raft.Advance(ready)
	n.compact(isLeader)
	return nil
}

func (n *node) send(messages []raftpb.Message) {
	for i := range messages {
		n.links[messages[i].To].add(&messages[i])
	}
	for _, l := range n.links {
		l.flush()
	}
}

func (n *node) apply(entries []raftpb.Entry) {
	var lastOwnID workload.ID
	for i := range entries {
		n.applied = entries[i].Index
		if data := entries[i].Data; len(data) > 0 {
			n.state.Apply(data)
			n.appliedBytes += len(data)
			if id := workload.IDOf(data); id.Node() == n.self {
				lastOwnID = id
			}
		}
	}
	if lastOwnID != 0 {
		n.client.confirm(lastOwnID)
	}
}

// compact drops what is applied here and that no follower lacks.
func (n *node) compact(isLeader bool) {
	if n.applied-n.compacted < compactEntries && n.appliedBytes < compactBytes {
		return
	}
	n.compacted = n.applied
	n.appliedBytes = 0
	upTo := n.applied
	if isLeader {
		n.raft.WithProgress(func(_ uint64, _ raft.ProgressType, p tracker.Progress) { upTo = min(upTo, p.Match) })
	}
	n.storage.compact(upTo - min(upTo, trailingEntries))
}
