// Package bank is a replicated bank: a plain struct with an Apply method.
//
//	r, err := replica.Open(cfg, new(bank.Bank))
//	result, err := r.Submit(ctx, bank.Deposit("alice", 100*bank.Dollar))
//
// It needs no locks. Each command checks and changes balances in one step, and
// every replica takes the same steps in the same order.
package bank

import (
	"fmt"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// Limits.
const (
	// MaxAccounts limits the number of accounts, and MaxName the length of a name in bytes.
	MaxAccounts = 100_000
	MaxName     = 64
	// MaxHistory is the number of entries that an account keeps.
	MaxHistory = 20
)

// Replica is one site's copy of the bank.
type Replica = replica.Replica[Bank, Command, Result]

// Bank is the replicated state. The zero value has no accounts.
type Bank struct {
	Accounts replica.OrderedMap[string, *Account]

	current  tomcast.Message `replica:"-"` // of the command being applied
	observer Observer        `replica:"-"`
}

// Observer is notified of each command that a site applies. It must not block.
type Observer func(tomcast.Message, Command, Result)

// SetObserver sets this site's observer. Call it before [replica.Open].
func (b *Bank) SetObserver(observer Observer) { b.observer = observer }

// Account is a balance, never negative, and its latest changes, oldest first.
type Account struct {
	Balance Money   `json:"balance"`
	History []Entry `json:"history"`
}

// Entry is one change to an account.
type Entry struct {
	Index     uint64          `json:"index"`
	Timestamp clock.Timestamp `json:"timestamp"`
	Op        Op              `json:"op"`
	// Other is the other account of a transfer.
	Other   string `json:"other,omitempty"`
	Change  Money  `json:"change"`
	Balance Money  `json:"balance"`
}

// Account returns a copy of an account, which may be kept after a read.
func (b *Bank) Account(name string) (Account, bool) {
	account, exists := b.Accounts.Get(name)
	if !exists {
		return Account{}, false
	}
	return *account, true
}

// BeforeApply implements [replica.MessageWatcher].
func (b *Bank) BeforeApply(m tomcast.Message) {
	b.current = m
	b.current.Payload = nil // it would keep the whole batch in memory
}

// Apply executes a command, or refuses it and changes nothing.
func (b *Bank) Apply(c Command) Result {
	account, _ := b.Accounts.Get(c.Account) // a copy, or nil
	payee, _ := b.Accounts.Get(c.To)
	var result Result
	switch err := c.Check(); {
	case err != nil:
		result = newRefusal(Invalid, "%v", err)
	case c.Op == OpOpen && account != nil:
		result = newRefusal(AccountExists, "account %q is already open", c.Account)
	case c.Op == OpOpen && b.Accounts.Len() >= MaxAccounts:
		result = newRefusal(TooManyAccounts, "the bank holds at most %d accounts", MaxAccounts)
	case c.Op == OpOpen:
		account = new(Account)
		result = b.moveAmount(c, nil, account)
	case account == nil:
		result = newRefusal(NoAccount, "there is no account %q", c.Account)
	case c.Op == OpDeposit:
		result = b.moveAmount(c, nil, account)
	case c.Op == OpWithdraw:
		result = b.moveAmount(c, account, nil)
	case c.Op == OpInterest:
		result = b.addInterest(c, account)
	case payee == nil:
		result = newRefusal(NoAccount, "there is no account %q", c.To)
	default:
		result = b.moveAmount(c, account, payee)
		result.ToBalance = payee.Balance
	}
	result.Index = b.current.Index
	if account != nil {
		result.Balance = account.Balance
	}
	if b.observer != nil {
		b.observer(b.current, c, result)
	}
	return result
}

func (b *Bank) addInterest(c Command, account *Account) Result {
	interest, ok := c.Rate.Interest(account.Balance)
	if !ok {
		return newOverflowRefusal()
	}
	c.Amount = interest
	return b.moveAmount(c, nil, account)
}

// moveAmount moves c.Amount between two accounts. from is nil for a deposit, and to for a withdrawal.
func (b *Bank) moveAmount(c Command, from, to *Account) Result {
	if from != nil && from.Balance < c.Amount {
		return newRefusal(InsufficientFunds, "account %q holds %s, which does not cover %s", c.Account, from.Balance.Dollars(), c.Amount.Dollars())
	}
	if to != nil && to.Balance > MaxMoney-c.Amount {
		return newOverflowRefusal()
	}
	switch {
	case from == nil:
		b.postEntry(c.Account, to, c.Op, "", c.Amount)
	case to == nil:
		b.postEntry(c.Account, from, c.Op, "", -c.Amount)
	default:
		b.postEntry(c.Account, from, c.Op, c.To, -c.Amount)
		b.postEntry(c.To, to, c.Op, c.Account, c.Amount)
	}
	return Result{Amount: c.Amount}
}

// postEntry changes a, and stores it as the account name.
func (b *Bank) postEntry(name string, a *Account, op Op, other string, change Money) {
	a.Balance += change
	if len(a.History) >= MaxHistory {
		a.History = append(a.History[:0], a.History[1:]...)
	}
	a.History = append(a.History, Entry{b.current.Index, b.current.Timestamp, op, other, change, a.Balance})
	b.Accounts.Set(name, a)
}

func newRefusal(refusal Refusal, format string, args ...any) Result {
	return Result{Refused: refusal, Reason: fmt.Sprintf(format, args...)}
}

func newOverflowRefusal() Result {
	return newRefusal(Overflow, "a balance cannot exceed %s", MaxMoney.Dollars())
}
