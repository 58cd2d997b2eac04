// Package adminclient calls the routes of package tomcast/admin. It is separate
// from package client because it returns the types of package tomcast.
package adminclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/tomcast"
)

// GetStatus asks each server at most once. It returns the status of the first node
// that is ready, or else of the first that responds.
func GetStatus(ctx context.Context, c *client.Client) (tomcast.Status, error) {
	return c.GetPreferred(ctx, client.StatusPath, requireReady)
}

// WaitHealthy waits until every voter is a member of the view, or a follower that keeps
// up and has its vote. With an error it returns the last status received, if any.
func WaitHealthy(ctx context.Context, c *client.Client) (tomcast.Status, error) {
	return c.GetUntil(ctx, client.StatusPath, func(status *tomcast.Status) error {
		var unhealthy []clock.ProcessID
		for _, node := range status.Nodes {
			if node.Voter && !node.Healthy {
				unhealthy = append(unhealthy, node.ID)
			}
		}
		if status.Ready && len(unhealthy) > 0 {
			return fmt.Errorf("voters %v are unreachable, behind, or yet to regain their votes", unhealthy)
		}
		return requireReady(status)
	})
}

func requireReady(status *tomcast.Status) error {
	if status.Ready {
		return nil
	}
	return client.NewNotReadyError(fmt.Sprint(status.Waiting))
}

// RemoveMember removes a voter.
func RemoveMember(ctx context.Context, c *client.Client, id clock.ProcessID) error {
	_, err := c.Call[struct{}](ctx, client.Request{Method: http.MethodDelete, Path: fmt.Sprint("/v1/members/", id)})
	apiError, ok := errors.AsType[*httpapi.Error](err)
	if ok && apiError.Code == httpapi.Refused && apiError.Outcome == httpapi.Unknown {
		// The last attempt may have been refused because an earlier one succeeded.
		status, statusErr := c.GetUntil(ctx, client.StatusPath, requireReady)
		if statusErr == nil && !slices.Contains(status.View.Voters, id) {
			return nil
		}
	}
	return err
}

// PrepareRecovery describes the node at the client's only server, and returns the
// function that makes it the only voter of a new group.
func PrepareRecovery(ctx context.Context, c *client.Client) (stored tomcast.Stored, commit func() error, err error) {
	if c.ServerCount() != 1 {
		return stored, nil, client.ConfigError{Err: fmt.Errorf("--server has %d addresses: expected the one node to recover from", c.ServerCount())}
	}
	status, err := GetStatus(ctx, c)
	if err != nil {
		return stored, nil, err
	}
	if status.Ready {
		return stored, nil, fmt.Errorf("node %d is in a working view, so there is nothing to recover from", status.ID)
	}
	stored = tomcast.Stored{ID: status.ID, Index: status.Index, Undelivered: status.Undelivered, View: status.View}
	return stored, func() error {
		_, err := c.Call[struct{}](ctx, client.Request{Method: http.MethodPost, Path: "/v1/recover?group=" + url.QueryEscape(status.Group)})
		return err
	}, nil
}
