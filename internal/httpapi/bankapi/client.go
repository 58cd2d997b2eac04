package bankapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/httpapi/client"
)

// Submit has the bank apply a command once, whichever nodes fail meanwhile. The key may be empty.
func Submit(ctx context.Context, c *client.Client, key string, command bank.Command) (bank.Result, error) {
	body, err := json.Marshal(command)
	if err != nil {
		return bank.Result{}, err
	}
	return c.Call[bank.Result](ctx, client.Request{Method: http.MethodPost, Path: commandsPath, Body: body, Once: true, Key: key})
}

// GetAccounts reads the named account or, if name is empty, all of them.
func GetAccounts(ctx context.Context, c *client.Client, name string, stale bool) ([]Account, error) {
	path := fmt.Sprintf("%s?name=%s&stale=%t", accountsPath, url.QueryEscape(name), stale)
	return c.Call[[]Account](ctx, client.Request{Method: http.MethodGet, Path: path})
}
