package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// PostOptions say how messages are appended.
type PostOptions struct {
	Topics []string
	// IfLastIndex, if set, is the last index that the only topic must have.
	IfLastIndex *uint64
	// Key replaces the random idempotency key.
	Key    string
	KeyTTL time.Duration
}

// Post delivers messages once, all or none, at consecutive indexes.
func (c *Client) Post(ctx context.Context, options PostOptions, messages ...[]byte) (httpapi.Receipt, error) {
	var b batch
	for _, message := range messages {
		b.data = append(b.data, message...)
		b.sizes = append(b.sizes, len(message))
	}
	return c.Call[httpapi.Receipt](ctx, options.newRequest(b))
}

func (o *PostOptions) newRequest(b batch) Request {
	request := Request{Method: http.MethodPost, Path: "/v1/messages", Body: b.data, Once: true, Key: o.Key, KeyTTL: o.KeyTTL}
	query := url.Values{"topic": o.Topics}
	if o.IfLastIndex != nil {
		query.Set("if_last_index", strconv.FormatUint(*o.IfLastIndex, 10))
	}
	if b.count() != 1 { // one message needs no base64
		request.Path = "/v1/batches"
		request.Body = b.encode()
		query.Set("encoding", "base64")
	}
	if encoded := query.Encode(); encoded != "" {
		request.Path += "?" + encoded
	}
	return request
}
