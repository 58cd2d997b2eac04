package live

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/httpapi/bankapi"
	"github.com/tomcast/tomcast/tomcast"
)

// These limits are what fits on the page.
const (
	maxAccounts         = 6
	maxRecentDeliveries = 5
	maxQueuedUpdates    = 3
)

// probeCommand is ordered like any command and changes nothing. The chart shows its latency.
var probeCommand = bank.Command{Op: "probe"}

// ledger is a site's state. The recent deliveries are part of it, so that a site that
// is refilled from a snapshot can show them.
type ledger struct {
	Bank          bank.Bank
	DeliveryCount uint64
	Recent        []Delivery

	message tomcast.Message `replica:"-"` // of the command being applied
}

// Delivery is a bank command that a site has applied.
type Delivery struct {
	// Number counts from 1, and skips the probes.
	Number uint64 `json:"number"`
	// Timestamp is zero while ordering is off.
	Timestamp   clock.Timestamp `json:"timestamp,omitzero"`
	Sender      clock.ProcessID `json:"sender"`
	Description string          `json:"description"`
	Refused     bool            `json:"refused"`
}

// Account is one balance.
type Account struct {
	Name    string     `json:"name"`
	Balance bank.Money `json:"balance"`
}

// Contents is a copy of a ledger.
type Contents struct {
	Accounts      []Account  `json:"accounts"`
	DeliveryCount uint64     `json:"deliveryCount"`
	Recent        []Delivery `json:"recent"`
}

func newLedger(accounts []Account) *ledger {
	l := new(ledger)
	for _, account := range accounts {
		l.Bank.Apply(bank.Open(account.Name, account.Balance))
	}
	return l
}

// BeforeApply implements replica.MessageWatcher.
func (l *ledger) BeforeApply(message tomcast.Message) { l.message = message }

// Apply returns a result whose Index is the command's [Delivery.Number].
func (l *ledger) Apply(command bank.Command) bank.Result {
	if command == probeCommand {
		return bank.Result{}
	}
	result := bank.Result{Refused: bank.TooManyAccounts, Reason: fmt.Sprintf("the page holds at most %d accounts", maxAccounts)}
	if command.Op != bank.OpOpen || l.Bank.Accounts.Len() < maxAccounts {
		result = l.Bank.Apply(command)
	}
	l.DeliveryCount++
	result.Index = l.DeliveryCount
	l.Recent = appendBounded(l.Recent, maxRecentDeliveries, Delivery{
		Number: l.DeliveryCount, Timestamp: l.message.Timestamp, Sender: l.message.Sender,
		Description: bankapi.FormatCommand(command), Refused: result.Refused != "",
	})
	return result
}

func (l *ledger) copyContents() Contents {
	contents := Contents{DeliveryCount: l.DeliveryCount, Recent: slices.Clone(l.Recent)}
	for name, account := range l.Bank.Accounts.All() {
		contents.Accounts = append(contents.Accounts, Account{name, account.Balance})
	}
	return contents
}

// getBalance returns 0 for an account that does not exist.
func (c *Contents) getBalance(name string) bank.Money {
	for _, account := range c.Accounts {
		if account.Name == name {
			return account.Balance
		}
	}
	return 0
}

// appendBounded appends value, and drops the oldest elements beyond maxLength.
func appendBounded[T any](list []T, maxLength int, value T) []T {
	list = append(list, value)
	return slices.Delete(list, 0, max(0, len(list)-maxLength))
}
