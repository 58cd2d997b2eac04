package bankapi

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/tomcast"
)

// FormatCommand says what a command asks for.
func FormatCommand(c bank.Command) string {
	switch c.Op {
	case bank.OpOpen:
		return fmt.Sprintf("open %s with %s", c.Account, c.Amount.Dollars())
	case bank.OpDeposit:
		return fmt.Sprintf("deposit %s to %s", c.Amount.Dollars(), c.Account)
	case bank.OpWithdraw:
		return fmt.Sprintf("withdraw %s from %s", c.Amount.Dollars(), c.Account)
	case bank.OpTransfer:
		return fmt.Sprintf("transfer %s from %s to %s", c.Amount.Dollars(), c.Account, c.To)
	case bank.OpInterest:
		return fmt.Sprintf("add %v interest to %s", c.Rate, c.Account)
	}
	return fmt.Sprintf("%.20q", c.Op)
}

// FormatResult says what a command did. It repeats the amount, because a shell may
// have changed the one that was typed.
func FormatResult(c bank.Command, r bank.Result) string {
	amount, balance := r.Amount.Dollars(), r.Balance.Dollars()
	switch c.Op {
	case bank.OpOpen:
		return fmt.Sprintf("Opened %s with %s.\n", c.Account, balance)
	case bank.OpDeposit:
		return fmt.Sprintf("Deposited %s. %s has %s.\n", amount, c.Account, balance)
	case bank.OpWithdraw:
		return fmt.Sprintf("Withdrew %s. %s has %s.\n", amount, c.Account, balance)
	case bank.OpTransfer:
		return fmt.Sprintf("Transferred %s. %s has %s and %s has %s.\n", amount, c.Account, balance, c.To, r.ToBalance.Dollars())
	}
	return fmt.Sprintf("Added %v interest, %s. %s has %s.\n", c.Rate, amount, c.Account, balance)
}

// FormatApplied returns the line that a site prints for a command that it has applied.
func FormatApplied(m tomcast.Message, c bank.Command, r bank.Result) string {
	outcome := c.Account + " has " + r.Balance.Dollars()
	if r.Refused != "" {
		outcome = "refused, " + r.Reason
	} else if c.Op == bank.OpTransfer {
		outcome += ", " + c.To + " has " + r.ToBalance.Dollars()
	}
	if m.Replay {
		outcome += " (replayed)"
	}
	return fmt.Sprintf("#%-3d at %-6v from site %d  %s: %s", m.Index, m.Timestamp, m.Sender, FormatCommand(c), outcome)
}

// FormatBalances returns a table of accounts.
func FormatBalances(accounts []Account) string {
	if len(accounts) == 0 {
		return "There are no accounts.\n"
	}
	var rows []string
	for _, a := range accounts {
		rows = append(rows, a.Name+"\t"+a.Balance.Dollars())
	}
	return formatTable(rows)
}

// FormatHistory returns a table of an account's latest changes.
func FormatHistory(a Account) string {
	rows := []string{"INDEX\tTIMESTAMP\tWHAT\tCHANGE\tBALANCE"}
	for _, e := range a.History {
		description := string(e.Op)
		if e.Other != "" && e.Change < 0 {
			description += " to " + e.Other
		} else if e.Other != "" {
			description += " from " + e.Other
		}
		rows = append(rows, fmt.Sprintf("%d\t%v\t%s\t%s\t%s", e.Index, e.Timestamp, description, e.Change.Dollars(), e.Balance.Dollars()))
	}
	return formatTable(rows)
}

func formatTable(rows []string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush()
	return b.String()
}
