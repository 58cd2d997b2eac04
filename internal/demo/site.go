package demo

import (
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/order"
)

// ServeSite runs the process of one site. It returns when the parent process has exited.
func ServeSite() error {
	return procs.Serve(func(ctx context.Context, cfg tomcast.Config, mode string) (io.Closer, error) {
		if Mode(mode) == Unordered {
			return openUnordered(ctx, cfg)
		}
		return openOrdered(ctx, cfg, Mode(mode))
	})
}

// SiteState is a snapshot of one site's bank.
type SiteState struct {
	Applied  int
	Balances []bank.Money // in the order of accounts
	History  []bank.Entry // of the first account
	// Checksum covers all of the bank.
	Checksum uint64
	// Acks holds the ack rule's decisions for the first maxTracedUpdates updates.
	Acks map[clock.Timestamp][]order.Condition
}

func newBank() *bank.Bank {
	b := new(bank.Bank)
	for _, name := range AccountNames {
		b.Apply(bank.Open(name, InitialBalance))
	}
	return b
}

func (state *SiteState) copyFrom(b *bank.Bank) {
	for _, name := range AccountNames {
		account, _ := b.Account(name)
		state.Balances = append(state.Balances, account.Balance)
	}
	first, _ := b.Account(AccountNames[0])
	encoded, _ := json.Marshal(b) // plain data, with sorted keys
	state.History = first.History
	state.Checksum = xxhash.Sum64(encoded)
}

// newRandomCommand returns a command whose effect depends on what came before it.
func newRandomCommand() bank.Command {
	pair := rand.Perm(len(AccountNames))
	amount := 1 + rand.N(200*bank.Dollar)
	switch account := AccountNames[pair[0]]; rand.N(4) {
	case 0:
		return bank.Deposit(account, amount)
	case 1:
		return bank.Withdraw(account, amount)
	case 2:
		return bank.Interest(account, bank.Percent/10)
	default:
		return bank.Transfer(account, AccountNames[pair[1]], amount)
	}
}
