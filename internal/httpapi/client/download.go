package client

import (
	"context"
	"io"
	"net/http"
)

// Download gets path from each server at most once, until read accepts a response's body.
func (c *Client) Download(ctx context.Context, path string, read func(io.Reader) error) error {
	return c.failOver(ctx, retryPolicy{}, func(a *attempt) error {
		response, err := a.open(ctx, Request{Method: http.MethodGet, Path: path}, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return read(response.Body)
	})
}
