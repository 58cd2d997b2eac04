package lock

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
)

// referenceModel is a table without indexes: one list, in order of arrival.
type referenceModel struct {
	leases                 []*leaseRecord
	lastToken, lastRenewal uint64
}

func (m *referenceModel) findLease(matches func(*leaseRecord) bool) *leaseRecord {
	if i := slices.IndexFunc(m.leases, matches); i >= 0 {
		return m.leases[i]
	}
	return nil
}

func (m *referenceModel) getQueueHead(name string) *leaseRecord {
	return m.findLease(func(lease *leaseRecord) bool { return lease.name == name && !lease.tombstone })
}

func (m *referenceModel) appendLease(c Command) {
	m.lastRenewal++
	m.leases = append(m.leases, &leaseRecord{leaseKey: c.leaseKey(), renewal: m.lastRenewal, tombstone: c.Op == OpRelease})
}

func (m *referenceModel) applyCommand(c Command) {
	target := m.findLease(func(lease *leaseRecord) bool {
		return c.Op != OpExpire && lease.leaseKey == c.leaseKey() || slices.Contains(c.Renewals, lease.renewal)
	})
	switch {
	case c.Op != OpExpire && target != nil && target.tombstone:
	case c.Op == OpExpire, c.Op == OpRelease:
		m.leases = slices.DeleteFunc(m.leases, func(lease *leaseRecord) bool { return lease == target })
		if c.TTL != 0 {
			m.appendLease(c)
		}
	case target != nil:
		m.lastRenewal++
		target.renewal = m.lastRenewal
	case c.Op == OpAcquire, c.Op == OpTry && m.getQueueHead(c.Name) == nil:
		m.appendLease(c)
	}
	for _, lease := range m.leases {
		if lease.token == 0 && lease == m.getQueueHead(lease.name) {
			m.lastToken++
			lease.token = m.lastToken
		}
	}
}

func (m *referenceModel) generateCommand(random *rand.Rand) Command {
	c := Command{Op: Op(1 + random.IntN(5)), Name: fmt.Sprint(random.IntN(2)), ID: fmt.Sprint(random.IntN(6))}
	if c.Op == OpExpire {
		c.Renewals = []uint64{m.lastRenewal - random.Uint64N(8)}
		if len(m.leases) > 0 && random.IntN(2) == 0 {
			c.Renewals[0] = m.leases[random.IntN(len(m.leases))].renewal
		}
	} else if c.Op != OpRelease || random.IntN(4) == 0 {
		c.TTL = time.Second
	}
	return c
}

func TestState_MatchesReferenceModelThroughSnapshots(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var model referenceModel
	var live, restored state
	var expiries expiryQueue
	for step := range 3000 {
		c := model.generateCommand(random)
		model.applyCommand(c)
		live.applyCommand(&c)
		expiries.applyChanges(0, live.drainChanges())
		restored.applyCommand(&c)
		waitingCount := 0
		for _, lease := range model.leases {
			expected := Status{Waiting: lease.token == 0 && !lease.tombstone, Token: lease.token}
			if expected.Waiting {
				waitingCount++
			}
			if status := live.getStatus(lease.leaseKey); status != expected || expiries.byRenewal[lease.renewal] == nil {
				t.Fatalf("step %d, %+v: %v is %+v, expected %+v and a timer", step, c, lease.leaseKey, status, expected)
			}
		}
		if len(live.leases) != len(model.leases) || len(expiries.timers) != len(model.leases) || live.waitingCount != waitingCount {
			t.Fatalf("step %d, %+v: %d leases, %d timers and %d waiters, expected %d leases and %d waiters",
				step, c, len(live.leases), len(expiries.timers), live.waitingCount, len(model.leases), waitingCount)
		}
		encoded := restored.takeSnapshot().encode()
		if !bytes.Equal(encoded, live.takeSnapshot().encode()) {
			t.Fatalf("step %d, %+v: the restored table differs from the live one", step, c)
		}
		var err error
		restored, err = decodeState(encoded)
		testutil.RequireNoError(t, err)
	}
}

func TestFullTable_RejectsNewLeasesAndRenewsExisting(t *testing.T) {
	leaseLimit = 1
	defer func() { leaseLimit = MaxLeases }()
	var table Table
	service, err := NewService(&table, func(_ context.Context, c Command) error {
		table.Apply(c)
		return nil
	}, Options{})
	testutil.RequireNoError(t, err)
	defer service.Close()
	for range 2 {
		status, err := service.Ask(t.Context(), Command{Op: OpAcquire, Name: "x", ID: "id", TTL: MaxTTL}, 0)
		testutil.RequireNoError(t, err)
		testutil.AssertEqual(t, "the status", status, Status{Token: 1}) // the table has seen no view
		_, err = service.Acquire(t.Context(), "y", MaxTTL)
		testutil.AssertErrorIs(t, err, ErrFull)
	}
}

// newLeases returns count leases of one second, of which lease i was applied at i nanoseconds.
func newLeases(count int) (*state, *expiryQueue) {
	s := new(state)
	expiries := new(expiryQueue)
	for i := range count {
		s.applyCommand(&Command{Op: OpAcquire, Name: fmt.Sprint(i), ID: "id", TTL: time.Second})
		expiries.applyChanges(time.Duration(i), s.drainChanges())
	}
	return s, expiries
}

func FuzzDecoding(f *testing.F) {
	seedState, _ := newLeases(3)
	f.Add(seedState.takeSnapshot().encode())
	for _, c := range []Command{{Op: OpAcquire, Name: "0", ID: "x", TTL: time.Second}, {Op: OpExpire, Renewals: []uint64{0, 1, 9}}, {Op: 99}} {
		encoded, _ := c.MarshalBinary()
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		s, err := decodeState(input)
		if err != nil {
			fallback, _ := newLeases(3)
			s = *fallback
		}
		c := Command{Op: OpExpire, Renewals: []uint64{1, 2}}
		_ = c.UnmarshalBinary(input)
		s.applyCommand(&c)
		if len(s.byRenewal) > len(s.leases) {
			t.Fatalf("%d renewals are indexed for %d leases", len(s.byRenewal), len(s.leases))
		}
	})
}

func BenchmarkRenewal(b *testing.B) {
	for _, leaseCount := range []int{100, 100_000} {
		b.Run(fmt.Sprint(leaseCount, " live leases"), func(b *testing.B) {
			s, expiries := newLeases(leaseCount)
			for i := 0; b.Loop(); i++ {
				s.applyCommand(&Command{Op: OpRenew, Name: fmt.Sprint(i % leaseCount), ID: "id"})
				expiries.applyChanges(time.Duration(leaseCount+i), s.drainChanges())
				expiries.collectExpired(0)
			}
		})
	}
}
