package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/tomcast/tomcast/internal/httpapi"
	httpclient "github.com/tomcast/tomcast/internal/httpapi/client"
)

// Topic is a topic and the index of its last message.
type Topic struct {
	Name      string
	LastIndex uint64
}

// GetLastIndex returns the index of a topic's last message, or 0 if it has none.
func (c *Client) GetLastIndex(ctx context.Context, topic string) (uint64, error) {
	result, err := callTopic[httpapi.Topic](ctx, c, httpclient.Request{Method: http.MethodGet}, topic)
	return result.LastIndex, err
}

// ForgetTopic resets a topic's last index to 0, so that it no longer counts against
// the group's limit. Its messages stay in the log, and can still be read.
func (c *Client) ForgetTopic(ctx context.Context, topic string) error {
	_, err := callTopic[httpapi.Receipt](ctx, c, httpclient.Request{Method: http.MethodDelete, Once: true}, topic)
	return err
}

func callTopic[T any](ctx context.Context, c *Client, request httpclient.Request, topic string) (result T, err error) {
	err = httpapi.ValidateTopic(topic)
	if err != nil {
		return result, httpapi.BadRequestf("%v", err)
	}
	request.Path = "/v1/topics/" + topic
	return c.http.Call[T](ctx, request)
}

// ListTopics yields the topics whose names start with prefix, in order of name. It
// reads them in pages, so they are not all from one moment. An error is its last value.
func (c *Client) ListTopics(ctx context.Context, prefix string) iter.Seq2[Topic, error] {
	return func(yield func(Topic, error) bool) {
		query := url.Values{"prefix": {prefix}}
		for {
			page, err := c.http.Call[httpapi.TopicPage](ctx, httpclient.Request{Method: http.MethodGet, Path: "/v1/topics?" + query.Encode()})
			if err != nil {
				yield(Topic{}, err)
				return
			}
			for _, topic := range page.Topics {
				if !yield(Topic(topic), nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("after", page.Next)
		}
	}
}
