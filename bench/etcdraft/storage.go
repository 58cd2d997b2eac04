package main

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// storage is the log in memory. It replaces [raft.MemoryStorage], which
// spends a fifth of the time at full load regrowing its slice after compactions.
type storage struct {
	voters raftpb.ConfState
	// entries starts with the last that was compacted, of which only the index
	// and term matter. Raft holds slices of it, so none is ever written over.
	entries []raftpb.Entry
}

func (s *storage) offset() uint64 { return s.entries[0].Index }

func (s *storage) InitialState() (raftpb.HardState, raftpb.ConfState, error) {
	return raftpb.HardState{}, s.voters, nil
}

func (s *storage) FirstIndex() (uint64, error) { return s.offset() + 1, nil }

func (s *storage) LastIndex() (uint64, error) { return s.offset() + uint64(len(s.entries)) - 1, nil }

func (s *storage) Term(index uint64) (uint64, error) {
	if index < s.offset() {
		return 0, raft.ErrCompacted
	} else if index-s.offset() >= uint64(len(s.entries)) {
		return 0, raft.ErrUnavailable
	}
	return s.entries[index-s.offset()].Term, nil
}

// Entries computes sizes from the payloads alone, which saves encoding their headers.
func (s *storage) Entries(from, to, maxSize uint64) ([]raftpb.Entry, error) {
	if from <= s.offset() {
		return nil, raft.ErrCompacted
	}
	entries := s.entries[from-s.offset() : to-s.offset()]
	size := uint64(0)
	for i := range entries {
		size += uint64(len(entries[i].Data))
		if size > maxSize && i > 0 {
			return entries[:i:i], nil
		}
	}
	return entries[:len(entries):len(entries)], nil
}

func (*storage) Snapshot() (raftpb.Snapshot, error) {
	return raftpb.Snapshot{}, raft.ErrSnapshotTemporarilyUnavailable
}

func (s *storage) append(entries []raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	if keep := int(entries[0].Index - s.offset()); keep < len(s.entries) {
		s.entries = s.entries[:keep:keep] // a new leader replaces our tail
	}
	s.entries = append(s.entries, entries...)
}

// compact allocates 9/8 of the log's previous length, so that appends seldom regrow it.
func (s *storage) compact(upTo uint64) {
	if upTo > s.offset() {
		s.entries = append(make([]raftpb.Entry, 0, len(s.entries)*9/8), s.entries[upTo-s.offset():]...)
	}
}
