package main

import (
	"errors"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tomcast/tomcast/bench/workload"
)

var errLeaderChanged = errors.New("the leader changed, so the request may be lost")

// client gathers one goroutine's proposals for its node. Their IDs rise, so one
// number says which are confirmed, and a proposal needs no channel of its own.
type client struct {
	wake, progress        chan struct{}
	confirmedID, failedID atomic.Uint64
	proposedID            workload.ID // used only by the node's goroutine
	arena                 workload.Arena

	mu      sync.Mutex
	waiting []raftpb.Entry
	lastLen int
}

func newClient() *client {
	return &client{wake: make(chan struct{}, 1), progress: make(chan struct{}, 1)}
}

func (c *client) Send(payload []byte) (workload.ID, error) {
	data := c.arena.Copy(payload)
	c.mu.Lock()
	first := c.waiting == nil
	if first {
		c.waiting = make([]raftpb.Entry, 0, c.lastLen)
	}
	c.waiting = append(c.waiting, raftpb.Entry{Data: data})
	c.mu.Unlock()
	if first {
		notify(c.wake)
	}
	return workload.IDOf(payload), nil
}

func (c *client) Wait(id workload.ID) error {
	for {
		// This check is first, because a later proposal's confirmation also covers a lost one.
		if c.failedID.Load() >= uint64(id) {
			return errLeaderChanged
		}
		if c.confirmedID.Load() >= uint64(id) {
			return nil
		}
		<-c.progress
	}
}

func (c *client) Call(payload []byte) error {
	id, _ := c.Send(payload)
	return c.Wait(id)
}

func (c *client) takeProposals() []raftpb.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := c.waiting
	if n := len(entries); n > 0 {
		c.waiting = nil
		c.lastLen = n
		c.proposedID = workload.IDOf(entries[n-1].Data)
	}
	return entries
}

func (c *client) confirm(id workload.ID) {
	c.confirmedID.Store(uint64(id))
	notify(c.progress)
}

// failOutstanding fails every proposal that has not been waited for.
func (c *client) failOutstanding() {
	c.failedID.Store(uint64(c.proposedID))
	notify(c.progress)
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
