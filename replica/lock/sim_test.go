package lock

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/sim"
)

var (
	firstSeed = flag.Uint64("first", 0, "the first seed to simulate")
	seedCount = flag.Uint64("seeds", 20, "how many seeds to simulate")
)

// The state, the expiry queue and the holder are the production code. Only their
// drivers are simulated.
func TestSimulated_HoldersNeverOverlapAndTokensRise(t *testing.T) {
	var total eventCounts
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		var oracle *lockOracle
		_, err := sim.Run(sim.Options{Seed: seed, Drift: 0.05, FaultDuration: 3 * time.Second, TraceLines: 60, NewApp: func(host *sim.Host) sim.App {
			if oracle == nil || oracle.nodes[0].Rand() != host.Rand() { // a failed run is repeated for its trace
				oracle = &lockOracle{counts: &total, leaseByToken: map[uint64]leaseKey{}, tokenByLock: map[string]uint64{}, digests: map[logPosition]uint32{}}
			}
			return oracle.startNode(host)
		}})
		if err != nil {
			t.Fatalf("%v\nreplay with: go test ./replica/lock -run Simulated -first %d -seeds 1", err, seed)
		}
	}
	t.Logf("%+v", total)
	if *seedCount >= 20 && min(total.held, total.lost, total.expired, total.unanswered, total.restores) == 0 {
		t.Errorf("one kind of event never occurred: %+v", total)
	}
}

type eventCounts struct{ held, lost, expired, unanswered, restores, recoveries int }

// logPosition identifies a command, since a recovery can reuse indexes.
type logPosition struct{ recoveredMicros, index uint64 }

// lockOracle checks the invariants across all the nodes and holders of one run.
type lockOracle struct {
	counts       *eventCounts
	nodes        []*simNode
	holders      []*simHolder
	leaseByToken map[uint64]leaseKey
	tokenByLock  map[string]uint64 // of the latest grant
	highestToken uint64
	// recoveredMicros is the latest recovery that any node has seen.
	recoveredMicros uint64
	digests         map[logPosition]uint32
}

func (o *lockOracle) startNode(host *sim.Host) sim.App {
	n := &simNode{Host: host, oracle: o}
	o.nodes = append(o.nodes, n)
	for range 2 {
		holder := &simHolder{localNode: n}
		o.holders = append(o.holders, holder)
		host.After(n.sampleDelay(), holder.startAcquire)
	}
	return n
}

func (o *lockOracle) recordGrant(n *simNode, lease *leaseRecord) {
	if first, seen := o.leaseByToken[lease.token]; seen {
		if first != lease.leaseKey {
			n.Failf("token %d was granted to %v and to %v", lease.token, first, lease.leaseKey)
		}
		return
	}
	if lease.token <= o.highestToken {
		n.Failf("token %d was granted after token %d", lease.token, o.highestToken)
	}
	n.Logf("grants %v token %d", lease.leaseKey, lease.token)
	o.leaseByToken[lease.token] = lease.leaseKey
	o.tokenByLock[lease.name] = lease.token
	o.highestToken = lease.token
	o.checkMutualExclusion(n)
}

// checkMutualExclusion runs after every grant and every response. Only the holder of a
// lock's latest token may consider its lease valid. That includes a frozen holder, which
// could resume at this instant.
func (o *lockOracle) checkMutualExclusion(n *simNode) {
	for _, s := range o.holders {
		h := s.holder // a copy, since checkDeadline modifies it
		key := h.acquire.leaseKey()
		valid := h.phase == phaseHeld && h.checkDeadline(s.localNode.Now()) == nil
		if valid && (o.tokenByLock[key.name] != h.token || o.leaseByToken[h.token] != key) {
			n.Failf("%v on node %d considers token %d valid, but the lock has token %d", key, s.localNode.ID(), h.token, o.tokenByLock[key.name])
		}
	}
}

// simNode replaces a Service.
type simNode struct {
	*sim.Host
	oracle   *lockOracle
	state    state
	expiries expiryQueue
	waiters  []func() (responded bool)
}

// sampleDelay is usually short, and occasionally a large fraction of a TTL.
func (n *simNode) sampleDelay() time.Duration {
	mean := 3 * time.Millisecond
	if n.Rand().IntN(6) == 0 {
		mean *= 25
	}
	return time.Duration(n.Rand().ExpFloat64() * float64(mean))
}

func (n *simNode) sendCommand(c Command, done func(history.Outcome)) {
	if !n.FaultsEnded() {
		payload, _ := c.MarshalBinary()
		n.Send(payload, done)
	}
}

func (n *simNode) Deliver(index uint64, payload []byte) {
	var c Command
	err := c.UnmarshalBinary(payload)
	if err != nil {
		n.Failf("index %d: %v", index, err)
	}
	n.state.applyCommand(&c)
	changes := n.state.drainChanges()
	for _, change := range changes {
		switch change.kind {
		case changeStarted:
			n.After(change.ttl, n.proposeExpiry)
		case changeGranted:
			n.oracle.recordGrant(n, change.lease)
		case changeExpired:
			n.oracle.counts.expired++
		}
	}
	n.expiries.applyChanges(n.Now(), changes)
	n.waiters = slices.DeleteFunc(n.waiters, func(tryRespond func() bool) bool { return tryRespond() })

	position := logPosition{n.state.recoveredMicros, index}
	digest := crc32.ChecksumIEEE(n.Snapshot())
	if first, seen := n.oracle.digests[position]; seen && first != digest {
		n.Failf("the table differs from another node's at index %d", index)
	}
	n.oracle.digests[position] = digest
}

func (n *simNode) proposeExpiry() {
	c, ok := n.expiries.collectExpired(n.Now())
	if ok {
		n.sendCommand(c, nil)
		n.After(expiryRetryInterval, n.proposeExpiry)
	}
}

func (n *simNode) View(v membership.View) {
	recovered := n.state.applyRecovery(v.RecoveredMicros)
	if !recovered {
		return
	}
	n.rebuildTimers()
	if v.RecoveredMicros <= n.oracle.recoveredMicros {
		return
	}
	n.oracle.recoveredMicros = v.RecoveredMicros
	n.oracle.counts.recoveries++
	if n.state.lastToken < n.oracle.highestToken {
		n.Failf("a recovery lowered the token from %d to %d", n.oracle.highestToken, n.state.lastToken)
	}
}

func (n *simNode) Snapshot() []byte { return n.state.takeSnapshot().encode() }

func (n *simNode) Restore(b []byte) {
	var err error
	n.state, err = decodeState(b)
	if err != nil {
		n.Failf("%v", err)
	}
	n.oracle.counts.restores++
	n.rebuildTimers()
}

func (n *simNode) rebuildTimers() {
	n.expiries.rebuildTimers(n.Now(), &n.state)
	for _, renewal := range slices.Sorted(maps.Keys(n.expiries.byRenewal)) {
		n.After(max(n.expiries.byRenewal[renewal].deadline-n.Now(), 0), n.proposeExpiry)
	}
}

func (n *simNode) handleRequest(r request, respond func(Status)) {
	n.sendCommand(r.Command, func(outcome history.Outcome) {
		if outcome.Result != history.Accepted {
			return
		}
		responded := false
		timedOut := r.wait == 0
		tryRespond := func() bool {
			if status := n.state.getStatus(r.leaseKey()); !responded && (timedOut || !status.Waiting) {
				responded = true
				respond(status)
			}
			return responded
		}
		tryRespond()
		if responded {
			return
		}
		n.waiters = append(n.waiters, tryRespond)
		n.After(r.wait, func() {
			timedOut = true
			tryRespond()
		})
	})
}

// simHolder replaces a Client and its Lease. It shares a node's clock and pauses, and
// sends requests to any node over a network that delays and drops them.
type simHolder struct {
	localNode *simNode
	holder    holder
	// generation rises at each step, which cancels the previous step's timers and responses.
	generation int
}

func (s *simHolder) scheduleStep(delay time.Duration, generation int, step func()) {
	s.localNode.After(max(delay, 0), func() {
		if s.generation == generation && !s.localNode.FaultsEnded() {
			s.generation++
			step()
		}
	})
}

func (s *simHolder) startAcquire() {
	random := s.localNode.Rand()
	s.holder = newHolder(Command{
		Op:   []Op{OpAcquire, OpAcquire, OpTry}[random.IntN(3)],
		Name: []string{"a", "b", "c"}[random.IntN(3)], ID: fmt.Sprint(random.Uint32()),
		TTL: []time.Duration{150, 300, 600}[random.IntN(3)] * time.Millisecond,
	}, s.localNode.Now(), time.Second)
	s.sendRequest()
}

func (s *simHolder) chooseServer() *simNode {
	nodes := s.localNode.oracle.nodes
	server := nodes[s.localNode.Rand().IntN(len(nodes))]
	if server.Running() {
		return server
	}
	return s.localNode
}

func (s *simHolder) sendRequest() {
	n := s.localNode
	server := s.chooseServer()
	generation := s.generation
	r := s.holder.beginRequest(n.Now())
	server.After(n.sampleDelay(), func() {
		server.handleRequest(r, func(status Status) {
			s.scheduleStep(n.sampleDelay(), generation, func() { s.handleResponse(status) })
		})
	})
	s.scheduleStep(min(r.timeout, 400*time.Millisecond), generation, func() {
		n.oracle.counts.unanswered++
		s.holder.handleFailure(n.Now(), ErrUnavailable)
		s.chooseNextStep()
	})
}

func (s *simHolder) handleResponse(status Status) {
	n := s.localNode
	wasHeld := s.holder.phase == phaseHeld
	s.holder.handleResponse(n.Now(), status)
	if !wasHeld && s.holder.phase == phaseHeld {
		n.oracle.counts.held++
	}
	n.Logf("%v receives %+v, valid for %v", s.holder.acquire.leaseKey(), status, s.holder.deadline-n.Now())
	n.oracle.checkMutualExclusion(n)
	s.chooseNextStep()
}

func (s *simHolder) chooseNextStep() {
	n := s.localNode
	err := s.holder.checkDeadline(n.Now())
	if errors.Is(err, ErrLost) {
		n.oracle.counts.lost++
	}
	choice := n.Rand().IntN(8)
	switch {
	case err != nil, choice == 0, choice < 3 && s.holder.phase == phaseHeld:
		if release, ok := s.holder.buildRelease(); ok {
			server := s.chooseServer()
			server.After(n.sampleDelay(), func() { server.sendCommand(release, nil) })
		}
		s.holder.endLease(ErrReleased)
		s.scheduleStep(10*n.sampleDelay(), s.generation, s.startAcquire)
	case choice == 3: // only the holder stalls, past its lease
		s.scheduleStep(s.holder.acquire.TTL*3/2, s.generation, s.chooseNextStep)
	default:
		s.scheduleStep(s.holder.nextRequestAt-n.Now(), s.generation, s.sendRequest)
	}
}
