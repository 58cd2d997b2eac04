// Package bankapi serves the bank example over HTTP, calls it, and formats its results.
package bankapi

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	commandsPath = "/v1/bank/commands"
	accountsPath = "/v1/bank/accounts"
	changesPath  = "/v1/bank/changes"
)

// Account is one account as the API shows it. The list of all accounts omits History.
type Account struct {
	Name    string       `json:"name"`
	Balance bank.Money   `json:"balance"`
	History []bank.Entry `json:"history,omitempty"`
}

type routes struct{ replica *bank.Replica }

// NewApp returns the [server.App] of `tomcast bank serve`. observer may be nil.
func NewApp(observer bank.Observer) server.App {
	return func(host *server.Host) (*tomcast.Node, error) { return openBank(host, observer) }
}

func openBank(host *server.Host, observer bank.Observer) (*tomcast.Node, error) {
	state := new(bank.Bank)
	state.SetObserver(observer)
	host.Config.Application = "tomcast bank serve"
	bankReplica, err := replica.Open(host.Config, state)
	if err != nil {
		return nil, err
	}
	s := routes{bankReplica}
	host.Mux.Handle("POST "+commandsPath, handler.Accept(handler.Inputs{Body: true, IdempotencyKey: true}, handler.JSON(s.submitCommand)))
	host.Mux.Handle("GET "+accountsPath, handler.Accept(handler.Inputs{Parameters: []string{"name", "stale"}}, handler.JSON(s.getAccounts)))
	host.Mux.Handle("GET "+changesPath, handler.Accept(handler.Inputs{Parameters: []string{"name", "stale", "after"}}, handler.JSON(s.waitForChanges)))
	return bankReplica.Node(), nil
}

func (s routes) submitCommand(w http.ResponseWriter, r *http.Request) (result bank.Result, err error) {
	var command bank.Command
	err = handler.ReadJSON(w, r, &command)
	if err != nil {
		return result, err
	}
	err = command.Check()
	if err != nil {
		return result, httpapi.BadRequestf("%v", err)
	}
	_, err = handler.SendOnce(w, r, s.replica.Node(), func(ctx context.Context, key tomcast.Key) (receipt tomcast.Receipt, err error) {
		result, receipt, err = s.replica.SubmitOnceWithReceipt(ctx, key, command)
		return receipt, err
	})
	return result, err
}

// readBank calls read with the group's state or, if the request says stale, with this site's.
func (s routes) readBank(r *http.Request, read func(*bank.Bank)) (err error) {
	query := handler.ParseQuery(r)
	stale := query.Bool("stale")
	if query.Err != nil {
		return query.Err
	}
	if stale {
		err = s.replica.ReadStale(read)
	} else {
		ctx, cancel := handler.WithNodeTimeout(r.Context(), s.replica.Node())
		defer cancel()
		err = s.replica.Read(ctx, read)
	}
	if err != nil {
		return handler.ToReadError(err, "tomcast bank balance --stale")
	}
	return nil
}

func (s routes) getAccounts(_ http.ResponseWriter, r *http.Request) (accounts []Account, err error) {
	name := r.URL.Query().Get("name")
	err = s.readBank(r, func(b *bank.Bank) { accounts = selectAccounts(b, name) })
	if err != nil {
		return nil, err
	}
	if name != "" && len(accounts) == 0 {
		return nil, httpapi.Errorf(http.StatusNotFound, httpapi.NotFound, "there is no account %q", name)
	}
	slices.SortFunc(accounts, func(a, b Account) int { return strings.Compare(a.Name, b.Name) })
	return accounts, nil
}

// selectAccounts copies the named account or, if name is empty, every balance.
func selectAccounts(b *bank.Bank, name string) []Account {
	if account, ok := b.Account(name); ok {
		return []Account{{Name: name, Balance: account.Balance, History: account.History}}
	}
	accounts := []Account{}
	if name == "" {
		for name, account := range b.Accounts.All() {
			accounts = append(accounts, Account{Name: name, Balance: account.Balance})
		}
	}
	return accounts
}
