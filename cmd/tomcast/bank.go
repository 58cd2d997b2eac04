package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi/bankapi"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/tomcast"
)

type bankCommands struct {
	Serve    bankServe    `cmd:"" help:"Run one site of the bank."`
	Open     bankOpen     `cmd:"" help:"Open an account."`
	Deposit  bankDeposit  `cmd:"" help:"Add money to an account."`
	Withdraw bankWithdraw `cmd:"" help:"Take money out, if the balance covers it."`
	Transfer bankTransfer `cmd:"" help:"Move money between two accounts."`
	Interest bankInterest `cmd:"" help:"Add interest to an account."`
	Balance  bankBalance  `cmd:"" help:"Show one account's balance, or all."`
	History  bankHistory  `cmd:"" help:"Show an account's latest changes."`
}

type bankServe struct {
	flags.Node `embed:""`
}

func (c *bankServe) Run() error {
	printer, queue := newLinePrinter(os.Stdout)
	defer queue.Flush()
	return runNode(context.Background(), &c.Node, bankapi.NewApp(func(message tomcast.Message, command bank.Command, result bank.Result) {
		printer.Info(console.Escape(bankapi.FormatApplied(message, command, result)))
	}))
}

// bankChange holds the arguments common to the commands that change a balance.
type bankChange struct {
	Account string `arg:""`
	Key     string `placeholder:"KEY" help:"An idempotency key, to make the command safe to run again."`
	remote  `embed:""`
}

func (c *bankChange) submitCommand(ctx context.Context, command bank.Command) error {
	if err := command.Check(); err != nil {
		return usageError(err.Error())
	}
	result, err := callBank(ctx, &c.Client, bankapi.AnyDelay, func(group *client.Client) (bank.Result, error) {
		return bankapi.Submit(ctx, group, c.Key, command)
	})
	switch {
	case getExitCode(err) == exitUnknown:
		return fmt.Errorf("%w\nThis may yet be applied: look at the account's history before you try again", err)
	case err != nil:
		return err
	case result.Refused != "":
		return errors.Join(errors.New(result.Reason), c.print(result, ""))
	}
	return c.print(result, bankapi.FormatResult(command, result))
}

type bankOpen struct {
	bankChange `embed:""`
	Amount     bank.Money `arg:"" optional:"" help:"The opening balance, such as 1,000.50."`
}

func (c *bankOpen) Run(ctx context.Context) error {
	return c.submitCommand(ctx, bank.Open(c.Account, c.Amount))
}

type bankDeposit struct {
	bankChange `embed:""`
	Amount     bank.Money `arg:"" help:"Such as 100 or 1,000.50, with no dollar sign."`
}

func (c *bankDeposit) Run(ctx context.Context) error {
	return c.submitCommand(ctx, bank.Deposit(c.Account, c.Amount))
}

type bankWithdraw bankDeposit

func (c *bankWithdraw) Run(ctx context.Context) error {
	return c.submitCommand(ctx, bank.Withdraw(c.Account, c.Amount))
}

type bankTransfer struct {
	bankChange `embed:""`
	To         string     `arg:""`
	Amount     bank.Money `arg:"" help:"Such as 100 or 1,000.50, with no dollar sign."`
}

func (c *bankTransfer) Run(ctx context.Context) error {
	return c.submitCommand(ctx, bank.Transfer(c.Account, c.To, c.Amount))
}

type bankInterest struct {
	bankChange `embed:""`
	Rate       bank.Rate `arg:"" help:"Such as 1% or 0.25%."`
}

func (c *bankInterest) Run(ctx context.Context) error {
	return c.submitCommand(ctx, bank.Interest(c.Account, c.Rate))
}

type bankRead struct {
	Stale  bool `help:"Show this site's own copy, which may be behind, without asking the group."`
	remote `embed:""`
}

func (c *bankRead) getAccounts(ctx context.Context, name string) ([]bankapi.Account, error) {
	return callBank(ctx, &c.Client, bankapi.AnyDelay, func(group *client.Client) ([]bankapi.Account, error) {
		return bankapi.GetAccounts(ctx, group, name, c.Stale)
	})
}

type bankBalance struct {
	Account  string `arg:"" optional:""`
	Follow   bool   `short:"f" help:"Print the balances again whenever they change, until interrupted."`
	bankRead `embed:""`
}

func (c *bankBalance) Run(ctx context.Context) error {
	if c.Follow {
		return c.followBalances(ctx)
	}
	accounts, err := c.getAccounts(ctx, c.Account)
	if err != nil {
		return err
	}
	for i := range accounts {
		accounts[i].History = nil
	}
	return c.print(accounts, bankapi.FormatBalances(accounts))
}

func (c *bankBalance) followBalances(ctx context.Context) error {
	separator := ""
	printBalances := func(changes bankapi.Changes) error {
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(changes)
		}
		text := separator + bankapi.FormatBalances(changes.Accounts)
		if c.Account == "" {
			separator = "\n"
		}
		return c.print(changes, text)
	}
	_, err := callBank(ctx, &c.Client, bankapi.OutagesOnly, func(group *client.Client) (struct{}, error) {
		return struct{}{}, bankapi.FollowBalances(ctx, group, c.Account, c.Stale, printBalances)
	})
	if ctx.Err() != nil {
		return nil // an interrupt is how following ends
	}
	return err
}

type bankHistory struct {
	Account  string `arg:""`
	bankRead `embed:""`
}

func (c *bankHistory) Run(ctx context.Context) error {
	accounts, err := c.getAccounts(ctx, c.Account)
	if err != nil {
		return err
	} else if c.Account == "" || len(accounts) == 0 {
		return usageError("name an account")
	}
	return c.print(accounts[0], bankapi.FormatHistory(accounts[0]))
}
