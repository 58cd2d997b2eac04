package bankapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/client"
)

const (
	// changesTimeout is how long a request for changes waits for a command.
	changesTimeout = time.Second
	// minFollowInterval limits the rate of FollowBalances' requests.
	minFollowInterval = 25 * time.Millisecond
)

// Changes is the balances after at least Index commands. Accounts is nil if there has been
// no command since the index that the request gave.
type Changes struct {
	Index    uint64    `json:"index"`
	Accounts []Account `json:"accounts,omitzero"`
}

func (s routes) waitForChanges(w http.ResponseWriter, r *http.Request) (Changes, error) {
	query := r.URL.Query()
	if query.Has("after") {
		after, err := strconv.ParseUint(query.Get("after"), 10, 63)
		if err != nil {
			return Changes{}, httpapi.BadRequestf("after is %.40q: expected an index", query.Get("after"))
		}
		ctx, cancel := context.WithTimeout(r.Context(), changesTimeout)
		defer cancel()
		_ = s.replica.Node().WaitApplied(ctx, after+1) // the read below reports any failure but the timeout
		// This read fails at a site that is cut off, so that its client moves to another.
		err = s.readBank(r, func(*bank.Bank) {})
		if err != nil || s.replica.Node().AppliedIndex() == after {
			return Changes{Index: after}, err
		}
	}
	// The index is read first, so that a command between the two reads is reported again, and not missed.
	changes := Changes{Index: s.replica.Node().AppliedIndex()}
	var err error
	changes.Accounts, err = s.getAccounts(w, r)
	for i := range changes.Accounts {
		changes.Accounts[i].History = nil
	}
	return changes, err
}

// FollowBalances calls show with the named account or, if name is empty, all of them, and
// again when they change. Changes in quick succession may be shown as one. It outlasts any
// outage, and returns when ctx ends, show fails, or the bank rejects the request.
func FollowBalances(ctx context.Context, c *client.Client, name string, stale bool, show func(Changes) error) error {
	basePath := fmt.Sprintf("%s?name=%s&stale=%t", changesPath, url.QueryEscape(name), stale)
	request := client.Request{Method: http.MethodGet, Path: basePath, Wait: changesTimeout}
	var shown []Account
	for ; ctx.Err() == nil; time.Sleep(minFollowInterval) {
		changes, err := c.Call[Changes](ctx, request)
		apiError, isAPIError := errors.AsType[*httpapi.Error](err)
		if isAPIError && apiError.Status == http.StatusServiceUnavailable {
			continue
		}
		if err != nil {
			return err
		}
		if changes.Accounts != nil && (shown == nil || !slices.EqualFunc(shown, changes.Accounts, hasSameBalance)) {
			shown = changes.Accounts
			err = show(changes)
			if err != nil {
				return err
			}
		}
		request.Path = fmt.Sprintf("%s&after=%d", basePath, changes.Index)
	}
	return ctx.Err()
}

func hasSameBalance(a, b Account) bool { return a.Name == b.Name && a.Balance == b.Balance }
