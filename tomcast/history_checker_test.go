package tomcast_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"reflect"
	"sort"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
)

var littleEndian = binary.LittleEndian

// transfer is the header of a payload. Client 0 marks a payload without one.
type transfer struct {
	client, number uint32
	// appliedIndex is the last index that the client's node had applied.
	appliedIndex uint64
}

const transferBytes = 16

func parseTransfer(payload []byte) transfer {
	if len(payload) < transferBytes {
		return transfer{}
	}
	return transfer{littleEndian.Uint32(payload), littleEndian.Uint32(payload[4:]), littleEndian.Uint64(payload[8:])}
}

// bank is a state that depends on the order: a transfer moves a share of a balance.
type bank struct {
	Index    uint64
	Balances [3]int64
}

const totalBalance = 3_000_000

var initialBank = bank{Balances: [3]int64{totalBalance / 3, totalBalance / 3, totalBalance / 3}}

func (b *bank) apply(payload []byte) {
	t := parseTransfer(payload)
	from := (t.client + t.number) % 3
	to := (t.client + t.number + 1) % 3
	amount := b.Balances[from] / int64(2+t.client%7)
	b.Balances[from] -= amount
	b.Balances[to] += amount
	b.Index++
}

// historyChecker records the reference history, in which each index is as the first
// node delivered it, and checks every delivery, view and receipt against it.
type historyChecker struct {
	t       testing.TB
	clients atomic.Uint32

	mu      sync.Mutex
	history []record
	numbers map[uint32]uint32 // each client's last transfer
	notSent map[transfer]bool
	views   map[uint64]tomcast.View
	next    map[uint64]uint64 // each epoch's successor
}

type record struct {
	transfer  transfer
	checksum  uint32
	timestamp clock.Timestamp
	after     bank
}

func newHistoryChecker(t testing.TB) *historyChecker {
	return &historyChecker{t: t, numbers: map[uint32]uint32{}, notSent: map[transfer]bool{}, views: map[uint64]tomcast.View{}, next: map[uint64]uint64{}}
}

func (a *historyChecker) checkDelivery(nodeID processID, m tomcast.Message, after bank) {
	r := record{parseTransfer(m.Payload), crc32.ChecksumIEEE(m.Payload), m.Timestamp, after}
	a.mu.Lock()
	defer a.mu.Unlock()
	t := r.transfer
	last, known := a.recordAt(m.Index)
	switch {
	case m.Index != after.Index:
		a.t.Errorf("node %d delivered index %d, expected %d", nodeID, m.Index, after.Index)
	case known && last != r:
		a.t.Errorf("node %d has %+v at index %d, where another had %+v", nodeID, r, m.Index, last)
	case known:
	case t.client != 0 && t.number <= a.numbers[t.client]:
		a.t.Errorf("%+v, at index %d, is a duplicate or violates sender order", t, m.Index)
	case m.Index <= t.appliedIndex || m.Timestamp.Before(last.timestamp):
		a.t.Errorf("%+v, at index %d and %v, violates causal order", t, m.Index, m.Timestamp)
	case after.Balances[0]+after.Balances[1]+after.Balances[2] != totalBalance:
		a.t.Errorf("money is not conserved: %+v", after)
	default:
		a.history = append(a.history, r)
		a.numbers[t.client] = t.number
	}
}

// prefix returns the history up to an index. Indexes jump at a recovery.
func (a *historyChecker) prefix(index uint64) []record {
	return a.history[:sort.Search(len(a.history), func(i int) bool { return a.history[i].after.Index > index })]
}

// recordAt returns the record at an index, or else the last before it.
func (a *historyChecker) recordAt(index uint64) (r record, exact bool) {
	records := a.prefix(index)
	if len(records) == 0 {
		return record{after: initialBank}, false
	}
	r = records[len(records)-1]
	return r, r.after.Index == index
}

func (a *historyChecker) checkView(nodeID processID, last uint64, v tomcast.View) {
	a.mu.Lock()
	defer a.mu.Unlock()
	v.GroupTime = time.Time{} // after a Restore, it is the snapshot's
	if other, ok := a.views[v.Epoch]; ok && !reflect.DeepEqual(other, v) {
		a.t.Errorf("node %d has view %v, where another had %v", nodeID, v, other)
	}
	if next, ok := a.next[last]; last != 0 && (v.Epoch <= last || ok && next != v.Epoch) {
		a.t.Errorf("node %d goes from view %d to %d, where another went to %d", nodeID, last, v.Epoch, next)
	}
	a.views[v.Epoch] = v
	a.next[last] = v.Epoch
}

// checkReceipt checks the result that the sender of payload received.
func (a *historyChecker) checkReceipt(payload []byte, receipt tomcast.Receipt, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := parseTransfer(payload)
	switch notSent := errors.Is(err, tomcast.ErrNotSent); {
	case err == nil:
		if r, ok := a.recordAt(receipt.Index); !ok || r.transfer != t || r.timestamp != receipt.Timestamp {
			a.t.Errorf("%+v is not at the index of its receipt: %+v", t, receipt)
		}
	case notSent == (errors.Is(err, tomcast.ErrOutcomeUnknown) || errors.Is(err, tomcast.ErrResultUnavailable)):
		a.t.Errorf("an error must match exactly one send outcome: %v", err)
	case notSent:
		a.notSent[t] = true
	}
}

func (a *historyChecker) checkUnsent() {
	for _, r := range a.history {
		if a.notSent[r.transfer] {
			a.t.Errorf("%+v was reported as not sent, but is at index %d", r.transfer, r.after.Index)
		}
	}
}

// rewind discards the history after index, which a recovery is allowed to lose.
func (a *historyChecker) rewind(index uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = a.prefix(index)
	clear(a.views)
	clear(a.next)
}

func (a *historyChecker) getBankAt(index uint64) bank {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, _ := a.recordAt(index)
	return bank{index, r.after.Balances}
}

// indexOf returns where a transfer was delivered, or 0.
func (a *historyChecker) indexOf(payload []byte) uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.history {
		if r.transfer == parseTransfer(payload) {
			return r.after.Index
		}
	}
	return 0
}

func (a *historyChecker) viewCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.views)
}

// node is one run of a node, with its application.
type node struct {
	*tomcast.Node
	cluster  *cluster
	nodeID   processID
	restores atomic.Int32 // of snapshots other than the initial state

	mu    sync.Mutex
	bank  bank
	epoch uint64
}

func (n *node) index() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.bank.Index
}

func (n *node) deliver(m tomcast.Message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.bank.apply(m.Payload)
	n.cluster.checkDelivery(n.nodeID, m, n.bank)
}

func (n *node) onView(v tomcast.View) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cluster.checkView(n.nodeID, n.epoch, v)
	n.epoch = v.Epoch
	if !v.Recovered.IsZero() {
		n.bank.Index = max(n.bank.Index, uint64(v.Recovered.UnixMicro()))
	}
}

const paddingPattern = "padding."

func (n *node) snapshot() (tomcast.Snapshot, error) {
	state, err := binary.Append(nil, littleEndian, n.bank)
	return tomcast.Snapshot{
		Write: func(w io.Writer) error {
			_, err := w.Write(append(state, bytes.Repeat([]byte(paddingPattern), n.cluster.snapshotPadding/len(paddingPattern))...))
			return err
		},
		Digest: func() uint64 { return uint64(crc32.ChecksumIEEE(state)) },
	}, err
}

func (n *node) restore(r io.Reader) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.epoch = 0
	if err := binary.Read(r, littleEndian, &n.bank); err != nil {
		return err
	}
	if n.bank.Index > 0 {
		n.restores.Add(1)
	}
	rest, err := io.ReadAll(r)
	if n.bank != n.cluster.getBankAt(n.bank.Index) || bytes.Count(rest, []byte(paddingPattern))*len(paddingPattern) != n.cluster.snapshotPadding {
		n.cluster.Errorf("node %d restored an incorrect snapshot: %+v and %d more bytes", n.nodeID, n.bank, len(rest))
	}
	return err
}

func (n *node) sendPeriodically() {
	sender := n.client()
	for {
		select {
		case <-n.Done():
			return
		case <-time.After(failureTimeout/3 + time.Duration(n.nodeID)*time.Millisecond):
		}
		if !n.cluster.idle.Load() {
			_, _ = sender.transfer(3 * failureTimeout) // transfer checks the outcome
		}
	}
}

// client is one goroutine's sequence of transfers through a node.
type client struct {
	node             *node
	clientID, number uint32
}

func (n *node) client() *client {
	return &client{node: n, clientID: n.cluster.clients.Add(1)}
}

func (s *client) payload() []byte {
	s.number++
	head := littleEndian.AppendUint64(littleEndian.AppendUint32(littleEndian.AppendUint32(nil, s.clientID), s.number), s.node.index())
	return append(head, make([]byte, s.node.cluster.payloadPadding.Load())...)
}

func (s *client) transfer(timeout time.Duration) (tomcast.Receipt, error) {
	c := s.node.cluster
	payload := s.payload()
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	receipt, err := s.node.Multicast(ctx, payload)
	if elapsed := time.Since(start); c.Network != nil && elapsed > timeout {
		c.Errorf("a call with a timeout of %v took %v", timeout, elapsed)
	}
	c.checkReceipt(payload, receipt, err)
	return receipt, err
}

// sendAsync queues a transfer, and returns a function that waits for its delivery.
func (s *client) sendAsync() (payload []byte, wait func() (tomcast.Receipt, error)) {
	c := s.node.cluster
	payload = s.payload()
	pending, err := s.node.Send(context.Background(), payload)
	if err != nil {
		c.Error(err)
	}
	return payload, func() (tomcast.Receipt, error) {
		receipt, err := pending.Wait(c.WaitContext())
		c.checkReceipt(payload, receipt, err)
		return receipt, err
	}
}
