package lock

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// Table is the replicated state of a set of locks, for a state machine to keep
// as a field: see [OpenReplica]. A state machine on a bare node passes it every
// [Command] and every view, in delivery order, and saves it in its own snapshots.
//
// The zero Table is empty and ready to use. It is safe for concurrent use, and must
// not be copied.
type Table struct {
	// A restore may zero the Table while a Service uses the state, hence the pointer.
	shared atomic.Pointer[sharedState]
}

// sharedState is a state and the service that observes it, under one mutex.
type sharedState struct {
	mu      sync.Mutex
	state   state
	service *Service // local to this node
}

func (t *Table) getShared() *sharedState {
	if t.shared.Load() == nil {
		t.shared.CompareAndSwap(nil, new(sharedState))
	}
	return t.shared.Load()
}

// reattachShared moves the state of a table that was zeroed and restored into target,
// which its service still references.
func (t *Table) reattachShared(target *sharedState) {
	if current := t.getShared(); current != target {
		target.replaceState(current.state)
		t.shared.Store(target)
	}
}

func (s *sharedState) replaceState(replacement state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = replacement
	if s.service != nil {
		s.service.handleStateReplaced()
	}
}

// Apply executes a command. An invalid command changes nothing.
func (t *Table) Apply(c Command) {
	shared := t.getShared()
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.state.applyCommand(&c)
	changes := shared.state.drainChanges()
	if shared.service != nil {
		shared.service.handleChanges(changes)
	}
}

// ApplyView keeps tokens rising when the group has lost grants. It raises the token to
// the time of bootstrap or of the latest recovery, in Unix microseconds. After a
// recovery it also ends every lease, and grants nothing for [MaxTTL].
func (t *Table) ApplyView(v tomcast.View) {
	shared := t.getShared()
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.state.applyBootstrap(toUnixMicros(v.Bootstrapped))
	recovered := shared.state.applyRecovery(toUnixMicros(v.Recovered))
	if recovered && shared.service != nil {
		shared.service.handleStateReplaced()
	}
}

// toUnixMicros returns 0 for any time before 1970, including the zero time.
func toUnixMicros(t time.Time) uint64 { return uint64(max(t.UnixMicro(), 0)) }

// Check returns [ErrFenced] unless the guard's token holds its lock. Called while
// a command is applied, it gives the same result on every replica.
func (t *Table) Check(g Guard) error {
	if g.Token == 0 || t.Info(g.Name).Token != g.Token {
		return fmt.Errorf("%w: token %d of %q", ErrFenced, g.Token, g.Name)
	}
	return nil
}

// Info describes one lock.
type Info struct {
	// Token and Owner are the holder's. Token is 0 if there is no holder.
	Token uint64 `json:"token,omitempty"`
	Owner string `json:"owner,omitempty"`
	// Waiting is the number of leases in the wait queue.
	Waiting int `json:"waiting"`
	// Recovering is set while nothing is granted, after a recovery.
	Recovering bool `json:"recovering,omitempty"`
}

// Info describes a lock as of the last command applied on this node.
func (t *Table) Info(name string) Info { return t.getShared().getInfo(name) }

func (s *sharedState) getInfo(name string) Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := Info{Recovering: s.state.isRecovering()}
	head := s.state.getQueueHead(name)
	if head == nil {
		return info
	}
	info.Waiting = s.state.queues[name].Len()
	if head.token != 0 {
		info.Token = head.token
		info.Owner = head.owner
		info.Waiting--
	}
	return info
}
