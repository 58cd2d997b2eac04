package bank

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Op is a kind of command.
type Op string

// The operations.
const (
	OpOpen     Op = "open"
	OpDeposit  Op = "deposit"
	OpWithdraw Op = "withdraw"
	OpTransfer Op = "transfer"
	OpInterest Op = "interest"
)

// Command is one change to the bank.
type Command struct {
	Op      Op     `json:"op"`
	Account string `json:"account"`
	To      string `json:"to,omitempty"`
	Amount  Money  `json:"amount,omitempty"`
	Rate    Rate   `json:"rate,omitempty"`
}

// Open opens an account with an initial balance, which may be 0.
func Open(account string, balance Money) Command {
	return Command{Op: OpOpen, Account: account, Amount: balance}
}

// Deposit adds to a balance.
func Deposit(account string, amount Money) Command {
	return Command{Op: OpDeposit, Account: account, Amount: amount}
}

// Withdraw takes from a balance that covers the amount.
func Withdraw(account string, amount Money) Command {
	return Command{Op: OpWithdraw, Account: account, Amount: amount}
}

// Transfer withdraws from one account and deposits in another, or does neither.
func Transfer(from, to string, amount Money) Command {
	return Command{Op: OpTransfer, Account: from, To: to, Amount: amount}
}

// Interest adds interest to a balance, rounded as [Rate.Interest] says.
func Interest(account string, rate Rate) Command {
	return Command{Op: OpInterest, Account: account, Rate: rate}
}

// Check returns an error if the command is invalid whatever the balances, so that a
// server need not order it. Apply refuses such a command as [Invalid].
func (c Command) Check() error {
	var problem string
	switch {
	case c.Op != OpOpen && c.Op != OpDeposit && c.Op != OpWithdraw && c.Op != OpTransfer && c.Op != OpInterest:
		return fmt.Errorf("%.20q is not an operation: use open, deposit, withdraw, transfer or interest", c.Op)
	case !isValidName(c.Account) || c.Op == OpTransfer && !isValidName(c.To):
		return fmt.Errorf("an account's name is 1 to %d bytes of text, with no control characters and no space at either end", MaxName)
	case c.Op == OpTransfer && c.To == c.Account:
		problem = "needs two different accounts"
	case c.Op != OpTransfer && c.To != "":
		problem = "takes one account"
	case c.Op == OpInterest && (c.Rate <= 0 || c.Amount != 0):
		problem = "takes a rate above zero, and no amount"
	case c.Op != OpInterest && c.Rate != 0:
		problem = "takes no rate"
	case c.Op == OpOpen && c.Amount < 0:
		problem = "takes a balance of zero or more"
	case c.Op != OpOpen && c.Op != OpInterest && c.Amount <= 0:
		problem = "takes an amount above zero"
	default:
		return nil
	}
	return fmt.Errorf("%s %s", c.Op, problem)
}

func isValidName(name string) bool {
	return name != "" && len(name) <= MaxName && utf8.ValidString(name) &&
		name == strings.TrimSpace(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// Refusal is why a command changed nothing.
type Refusal string

// The refusals.
const (
	Invalid           Refusal = "invalid"
	NoAccount         Refusal = "no_account"
	AccountExists     Refusal = "account_exists"
	InsufficientFunds Refusal = "insufficient_funds"
	Overflow          Refusal = "overflow"
	TooManyAccounts   Refusal = "too_many_accounts"
)

// Result is the outcome of a command.
type Result struct {
	// Refused is empty on success. Otherwise Reason explains it.
	Refused Refusal `json:"refused,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	// Index is the command's position in the total order.
	Index uint64 `json:"index"`
	// Amount is the amount moved, or the interest added.
	Amount Money `json:"amount"`
	// Balance is the account's afterwards, and ToBalance that of a transfer's payee.
	Balance   Money `json:"balance"`
	ToBalance Money `json:"to_balance,omitempty"`
}
