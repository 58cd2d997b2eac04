package lock

import (
	"container/list"
	"maps"
	"slices"
	"time"
)

// state is the replicated part of a table. It reads no clock: time enters only
// through OpExpire and views, at the same index on every replica.
//
// Each lock is a queue of leases. Except during the recovery wait, the head of a
// queue has a token, and no other lease ever has. Every renewal takes a new number,
// so an OpExpire that is ordered after a newer renewal matches no lease.
type state struct {
	counters
	leases       map[leaseKey]*leaseRecord
	byRenewal    map[uint64]*leaseRecord
	queues       map[string]*list.List
	waitingCount int
	changes      []change // since the last drainChanges
}

type counters struct {
	lastToken   uint64
	lastRenewal uint64
	// recoveredMicros is the time of the latest recovery, in Unix microseconds.
	recoveredMicros uint64
	// recoveryWait is nonzero while nothing may be granted. It is a renewal number, so
	// that an OpExpire ends the wait as it does a lease.
	recoveryWait uint64
	// grantCount and expiredHolderCount are for metrics.
	grantCount, expiredHolderCount uint64
}

type leaseKey struct{ name, id string }

// leaseRecord is a table's record of one lease.
type leaseRecord struct {
	leaseKey
	owner string
	ttl   time.Duration
	// firstRenewal orders the queues in a snapshot.
	firstRenewal uint64
	renewal      uint64
	token        uint64
	// tombstone marks a released lease, which is in no queue and only blocks its ID.
	tombstone bool
	element   *list.Element
}

// change is one effect of a command, for the node's timers and waiters.
type change struct {
	kind    changeKind
	renewal uint64
	ttl     time.Duration
	lease   *leaseRecord // nil for the recovery wait
}

type changeKind uint8

const (
	changeStarted    changeKind = iota // a renewal's TTL begins
	changeSuperseded                   // by a newer renewal
	changeGranted
	changeReleased
	changeExpired
)

// leaseLimit is a variable so that a test can lower it.
var leaseLimit = MaxLeases

func (s *state) recordChange(kind changeKind, lease *leaseRecord) {
	s.changes = append(s.changes, change{kind, lease.renewal, lease.ttl, lease})
}

// drainChanges returns the recorded changes, which are valid until the next command.
func (s *state) drainChanges() []change {
	changes := s.changes
	s.changes = s.changes[:0]
	return changes
}

func (s *state) applyCommand(c *Command) {
	if c.Op == OpExpire {
		for _, renewal := range c.Renewals {
			s.expireRenewal(renewal)
		}
		return
	}
	if c.Check() != nil {
		return
	}
	lease := s.leases[c.leaseKey()]
	switch {
	case lease != nil && lease.tombstone:
	case c.Op == OpRelease:
		s.releaseLease(c, lease)
	case lease != nil:
		s.renewLease(lease, c.TTL)
	case c.Op == OpAcquire, c.Op == OpTry && s.queues[c.Name] == nil && !s.isRecovering():
		s.createLease(c)
		s.grantLock(c.Name)
	}
}

func (s *state) isFull() bool       { return len(s.leases) >= leaseLimit }
func (s *state) isRecovering() bool { return s.recoveryWait != 0 }

// createLease adds a lease, or for OpRelease a tombstone, unless the table is full.
func (s *state) createLease(c *Command) {
	if s.isFull() {
		return
	}
	s.lastRenewal++
	s.insertLease(&leaseRecord{
		leaseKey: c.leaseKey(), owner: c.Owner, ttl: c.TTL,
		firstRenewal: s.lastRenewal, renewal: s.lastRenewal, tombstone: c.Op == OpRelease,
	})
}

func (s *state) insertLease(lease *leaseRecord) {
	if s.leases == nil {
		s.leases = map[leaseKey]*leaseRecord{}
		s.byRenewal = map[uint64]*leaseRecord{}
		s.queues = map[string]*list.List{}
	}
	s.leases[lease.leaseKey] = lease
	s.byRenewal[lease.renewal] = lease
	s.recordChange(changeStarted, lease)
	if lease.tombstone {
		return
	}
	queue := s.queues[lease.name]
	if queue == nil {
		queue = list.New()
		s.queues[lease.name] = queue
	}
	lease.element = queue.PushBack(lease)
	if lease.token == 0 {
		s.waitingCount++
	}
}

// renewLease never shortens the TTL, since the holder may rely on the longer one.
func (s *state) renewLease(lease *leaseRecord, ttl time.Duration) {
	s.recordChange(changeSuperseded, lease)
	delete(s.byRenewal, lease.renewal)
	s.lastRenewal++
	lease.renewal = s.lastRenewal
	lease.ttl = max(lease.ttl, ttl)
	s.byRenewal[lease.renewal] = lease
	s.recordChange(changeStarted, lease)
}

func (s *state) releaseLease(c *Command, lease *leaseRecord) {
	if lease != nil {
		s.removeLease(lease, changeReleased)
	}
	if c.TTL != 0 {
		s.createLease(c)
	}
}

func (s *state) expireRenewal(renewal uint64) {
	if lease := s.byRenewal[renewal]; lease != nil {
		if lease.token != 0 {
			s.expiredHolderCount++
		}
		s.removeLease(lease, changeExpired)
	} else if s.isRecovering() && renewal == s.recoveryWait {
		s.recoveryWait = 0
		s.changes = append(s.changes, change{kind: changeExpired, renewal: renewal})
		for _, name := range slices.Sorted(maps.Keys(s.queues)) {
			s.grantLock(name)
		}
	}
}

// removeLease grants the lock to the next waiter in the same step, so that a waiter
// needs no command of its own.
func (s *state) removeLease(lease *leaseRecord, reason changeKind) {
	delete(s.leases, lease.leaseKey)
	delete(s.byRenewal, lease.renewal)
	s.recordChange(reason, lease)
	if lease.tombstone {
		return
	}
	if lease.token == 0 {
		s.waitingCount--
	}
	queue := s.queues[lease.name]
	queue.Remove(lease.element)
	if queue.Len() == 0 {
		delete(s.queues, lease.name)
	}
	s.grantLock(lease.name)
}

// grantLock does not restart the TTL. The holder measures it from its last renewal,
// and a waiter that has died delays the others only until then.
func (s *state) grantLock(name string) {
	lease := s.getQueueHead(name)
	if lease == nil || lease.token != 0 || s.isRecovering() {
		return
	}
	s.lastToken++
	s.grantCount++
	s.waitingCount--
	lease.token = s.lastToken
	s.recordChange(changeGranted, lease)
}

func (s *state) getQueueHead(name string) *leaseRecord {
	if queue := s.queues[name]; queue != nil {
		return queue.Front().Value.(*leaseRecord)
	}
	return nil
}

// applyBootstrap starts tokens above those of any earlier group. No group grants a
// million tokens a second, so its tokens stay below the time in microseconds. Every
// view has the same bootstrap time, so only the first view has an effect.
func (s *state) applyBootstrap(unixMicros uint64) {
	s.lastToken = max(s.lastToken, unixMicros)
}

// applyRecovery accounts for grants that were lost with the group's majority. Their
// tokens are below unixMicros, and their leases end within MaxTTL. It reports whether
// the recovery is new, in which case it has removed every lease.
func (s *state) applyRecovery(unixMicros uint64) bool {
	if unixMicros <= s.recoveredMicros {
		return false
	}
	*s = state{counters: s.counters}
	s.recoveredMicros = unixMicros
	s.lastToken = max(s.lastToken, unixMicros)
	s.lastRenewal++
	s.recoveryWait = s.lastRenewal
	return true
}

func (s *state) getStatus(key leaseKey) Status {
	lease := s.leases[key]
	if lease == nil || lease.tombstone {
		return Status{}
	}
	return Status{Waiting: lease.token == 0, Token: lease.token}
}
