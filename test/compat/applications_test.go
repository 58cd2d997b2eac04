package compat_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi/locknode"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

// application writes a data set, and verifies it in a later release.
type application struct {
	// populate takes a snapshot part-way if takeSnapshot is set.
	populate func(t *testing.T, cfg tomcast.Config, takeSnapshot bool) *tomcast.Node
	// verify's isRecovered is set after Restore and Recover.
	verify func(t *testing.T, cfg tomcast.Config, isRecovered bool)
}

var applications = map[string]application{
	"bank":      {populateBank, verifyBank},
	"log":       {populateLog, verifyLog},
	"locks":     {populateLocks, verifyLocks},
	"inventory": {populateInventory, verifyInventory},
	"retained":  {populateRetained, verifyRetained},
}

// compactHistory makes the directory and its backup start from a snapshot.
func compactHistory(t *testing.T, node *tomcast.Node) {
	for node.Status().Dropped == 0 {
		testutil.RequireNoError(t, node.Checkpoint(t.Context()))
	}
}

func readHistory(t *testing.T, node *tomcast.Node, after uint64) (history []tomcast.Message) {
	testutil.RequireNoError(t, node.Barrier(t.Context()))
	for reader := node.History(after); ; {
		message, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return history
		}
		testutil.RequireNoError(t, err)
		history = append(history, message)
	}
}

// openReplica returns a function that submits a command with an optional idempotency key.
func openReplica[S, C, R any, M interface {
	*S
	replica.Machine[C, R]
}](t *testing.T, cfg tomcast.Config, state M) (submit func(key string, command C) R, r *replica.Replica[S, C, R]) {
	r, err := replica.Open[S, C, R](cfg, state)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { r.Close() })
	return func(key string, command C) R {
		result, err := r.SubmitOnce(t.Context(), tomcast.Key{Name: key}, command)
		testutil.RequireNoError(t, err)
		return result
	}, r
}

const bankApplication = "tomcast bank serve"

func populateBank(t *testing.T, cfg tomcast.Config, takeSnapshot bool) *tomcast.Node {
	cfg.Application = bankApplication
	submit, r := openReplica(t, cfg, new(bank.Bank))
	submit("", bank.Open("alice", 1000*bank.Dollar))
	submit("before", bank.Deposit("alice", 100*bank.Dollar))
	if takeSnapshot {
		compactHistory(t, r.Node())
	}
	submit("after", bank.Interest("alice", bank.Percent))
	return r.Node()
}

func verifyBank(t *testing.T, cfg tomcast.Config, _ bool) {
	cfg.Application = bankApplication
	submit, _ := openReplica(t, cfg, new(bank.Bank))
	balances := fmt.Sprint(
		submit("", bank.Withdraw("alice", bank.Dollar)).Balance,
		submit("before", bank.Deposit("alice", 100*bank.Dollar)).Balance,
		submit("after", bank.Interest("alice", bank.Percent)).Balance)
	if expected := "1110.00 1100.00 1111.00"; balances != expected {
		t.Errorf("a new command and two retries give %s, expected %s", balances, expected)
	}
}

// Inventory is a user's state machine. Its field names are stored data.
type Inventory struct {
	Items  map[string]*Item
	Orders []Order
	Total  *big.Int
}

type Item struct {
	Tags      []string
	UpdatedAt time.Time
	Previous  *Item
}

type Order struct {
	Name   string
	Amount *big.Int
	Time   time.Time
}

type Receipt struct {
	Total string
	Item  *Item
}

func (s *Inventory) Apply(order Order) Receipt {
	item := &Item{Tags: []string{order.Name, fmt.Sprint(len(s.Orders))}, UpdatedAt: order.Time, Previous: s.Items[order.Name]}
	s.Items[order.Name] = item
	s.Orders = append(s.Orders, order)
	s.Total.Add(s.Total, order.Amount)
	return Receipt{s.Total.String(), item}
}

func (i *Item) String() string {
	if i == nil {
		return "nil"
	}
	return fmt.Sprint(i.Tags, i.UpdatedAt.Format(time.RFC3339Nano), i.Previous)
}

func newInventory() *Inventory { return &Inventory{Items: map[string]*Item{}, Total: big.NewInt(7)} }

func newOrder(number int) Order {
	zone := []*time.Location{time.UTC, time.FixedZone("", -5*3600)}[number%2]
	return Order{[]string{"bolt", "nut"}[number/3], new(big.Int).Lsh(big.NewInt(int64(number+1)), 100), time.Date(2026, 3, 1+number, 12, 0, 0, 123, zone)}
}

const orderCount = 5

func populateInventory(t *testing.T, cfg tomcast.Config, takeSnapshot bool) *tomcast.Node {
	submit, r := openReplica(t, cfg, newInventory())
	for number := range orderCount {
		submit(fmt.Sprint("order", number), newOrder(number))
		if takeSnapshot && number == 3 {
			compactHistory(t, r.Node())
		}
	}
	return r.Node()
}

func verifyInventory(t *testing.T, cfg tomcast.Config, _ bool) {
	submit, r := openReplica(t, cfg, newInventory())
	model := newInventory()
	for number := range orderCount + 1 { // retries, then a new command
		actual, expected := submit(fmt.Sprint("order", number), newOrder(number)), model.Apply(newOrder(number))
		if fmt.Sprint(actual) != fmt.Sprint(expected) {
			t.Errorf("order %d gives %v, expected %v", number, actual, expected)
		}
	}
	describe := func(s *Inventory) (text string) {
		for _, order := range s.Orders {
			text += fmt.Sprintln(order.Name, order.Amount, order.Time.Format(time.RFC3339Nano))
		}
		return text + fmt.Sprint(s.Items, s.Total)
	}
	var state string
	testutil.RequireNoError(t, r.Read(t.Context(), func(s *Inventory) { state = describe(s) }))
	if state != describe(model) {
		t.Errorf("the state is %s, expected %s", state, describe(model))
	}
}

var postedMessages = []string{"first", "", strings.Repeat("long", 100), "last"}

// acquireLocks takes one lock for each of postedMessages, after a call to beforeEach.
func acquireLocks(t *testing.T, locks *lock.Node, takeSnapshot bool, beforeEach func(text string)) *tomcast.Node {
	for i, text := range postedMessages {
		beforeEach(text)
		_, err := locks.TryAcquire(t.Context(), fmt.Sprint("lock", i), lock.MaxTTL)
		testutil.RequireNoError(t, err)
		if takeSnapshot && i == 1 {
			testutil.RequireNoError(t, locks.Node().Checkpoint(t.Context()))
		}
	}
	return locks.Node()
}

func assertLocksHeld(t *testing.T, locks *lock.Node, isRecovered bool) {
	testutil.RequireNoError(t, locks.Node().Barrier(t.Context()))
	// Bootstrapped is zero in format 1, whose tokens start at 1.
	firstToken := uint64(max(locks.Node().Status().View.Bootstrapped.UnixMicro(), 0)) + 1
	for i := range postedMessages {
		if info := locks.Info(fmt.Sprint("lock", i)); info.Recovering != isRecovered || !isRecovered && info.Token != firstToken+uint64(i) {
			t.Errorf("lock %d is %+v", i, info)
		}
	}
}

func openLocks(t *testing.T, cfg tomcast.Config) *lock.Node {
	locks, err := lock.Open(cfg)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { locks.Close() })
	return locks
}

func populateLocks(t *testing.T, cfg tomcast.Config, takeSnapshot bool) *tomcast.Node {
	return acquireLocks(t, openLocks(t, cfg), takeSnapshot, func(string) {})
}

func verifyLocks(t *testing.T, cfg tomcast.Config, isRecovered bool) {
	assertLocksHeld(t, openLocks(t, cfg), isRecovered)
}

func openLog(t *testing.T, cfg tomcast.Config) *lock.Node {
	// As `tomcast node` does. With 0, a later snapshot would let compaction drop the messages.
	cfg.Retain = math.MaxInt64
	locks, err := locknode.Open(cfg)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { locks.Close() })
	return locks
}

func populateLog(t *testing.T, cfg tomcast.Config, takeSnapshot bool) *tomcast.Node {
	locks := openLog(t, cfg)
	return acquireLocks(t, locks, takeSnapshot, func(text string) {
		_, err := locks.Node().Multicast(t.Context(), []byte(text))
		testutil.RequireNoError(t, err)
	})
}

func verifyLog(t *testing.T, cfg tomcast.Config, isRecovered bool) {
	locks := openLog(t, cfg)
	var texts []string
	for _, message := range readHistory(t, locks.Node(), 0) {
		if !bytes.HasPrefix(message.Payload, []byte(logstate.CommandPrefix)) {
			texts = append(texts, string(message.Payload))
		}
	}
	if !slices.Equal(texts, postedMessages) {
		t.Errorf("the messages are %q", texts)
	}
	assertLocksHeld(t, locks, isRecovered)
}

const retainedMessageCount = 160

func formatRetainedMessage(index uint64) string { return fmt.Sprintf("%-1000d", index) }

func openRetained(t *testing.T, cfg tomcast.Config) *tomcast.Node {
	cfg.Retain = 32 << 10
	node, err := tomcast.Open(cfg)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { node.Close() })
	return node
}

// populateRetained writes several segments. With takeSnapshot it waits for
// compaction half-way, so that the later segments are recycled files.
func populateRetained(t *testing.T, cfg tomcast.Config, takeSnapshot bool) *tomcast.Node {
	node := openRetained(t, cfg)
	for index := uint64(1); index <= retainedMessageCount; index++ {
		_, err := node.Multicast(t.Context(), []byte(formatRetainedMessage(index)))
		testutil.RequireNoError(t, err)
		if takeSnapshot && index == retainedMessageCount/2 {
			compactHistory(t, node)
		}
	}
	return node
}

func verifyRetained(t *testing.T, cfg tomcast.Config, _ bool) {
	const expectedCount = 25 // fewer than fit in Retain
	history := readHistory(t, openRetained(t, cfg), retainedMessageCount-expectedCount)
	if len(history) != expectedCount {
		t.Errorf("%d messages, expected %d", len(history), expectedCount)
	}
	for _, message := range history {
		if string(message.Payload) != formatRetainedMessage(message.Index) {
			t.Errorf("message %d is %.20q", message.Index, message.Payload)
		}
	}
}
