package lockapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/replica/lock"
)

// Client acquires locks from a group over HTTP.
type Client struct {
	*lock.Client
	httpClient *client.Client
}

// Dial returns a client of the servers in config, which connects on first use.
// config.Timeout replaces options.Timeout.
func Dial(config client.Config, options lock.Options) (*Client, error) {
	httpClient, err := client.New(config)
	if err != nil {
		return nil, err
	}
	options.Timeout = config.Timeout
	locks, err := lock.NewClient(backend{httpClient}, options)
	if err != nil {
		return nil, err
	}
	return &Client{locks, httpClient}, nil
}

// Close closes the lock client, and then the connections.
func (c *Client) Close() {
	c.Client.Close()
	c.httpClient.Close()
}

// backend leaves retries to the lock client, which must see every attempt whose outcome
// is unknown.
type backend struct{ httpClient *client.Client }

var pathByOp = map[lock.Op]string{lock.OpAcquire: acquirePath, lock.OpTry: acquirePath, lock.OpRenew: renewPath, lock.OpRelease: releasePath}

func (b backend) Ask(ctx context.Context, c lock.Command, wait time.Duration) (lock.Status, error) {
	body, err := json.Marshal(leaseRequest{Name: c.Name, ID: c.ID, Owner: c.Owner, TTL: jsonDuration(c.TTL), Wait: jsonDuration(wait)})
	if err != nil {
		return lock.Status{}, err
	}
	response, err := b.httpClient.Try[leaseResponse](ctx, client.Request{Method: http.MethodPost, Path: pathByOp[c.Op], Body: body, Wait: wait})
	if err == nil {
		return lock.Status{Token: response.Token}, nil
	}
	apiError, ok := errors.AsType[*httpapi.Error](err)
	switch {
	case !ok:
		return lock.Status{}, err
	case apiError.Code == codeWaiting:
		return lock.Status{Waiting: true}, nil
	case apiError.Code == codeBusy, apiError.Code == codeGone:
		return lock.Status{}, nil
	case apiError.Code == codeFull:
		return lock.Status{}, lock.ErrFull
	case apiError.Status == http.StatusServiceUnavailable, apiError.Outcome == httpapi.Unknown:
		return lock.Status{}, fmt.Errorf("%w: %w", lock.ErrUnavailable, apiError)
	}
	return lock.Status{}, err
}
