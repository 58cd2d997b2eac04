package client

import (
	"context"
	"io"
	"slices"
	"time"

	httpclient "github.com/tomcast/tomcast/internal/httpapi/client"
)

// SendOptions say how messages are appended. The zero value appends them with no topic.
type SendOptions struct {
	// Topics are up to 16 names, each of 1 to 255 ASCII letters, digits and ". _ - :".
	Topics []string
	// IfLastIndex, if set, appends only if it is the index of the last message of the
	// only topic, or 0 and the topic has none. Otherwise the error is [ConditionFailed].
	IfLastIndex *uint64
	// Key makes the call itself safe to repeat, even from another process: a repeat
	// delivers nothing and gets the first answer. Without it, each call has a random key.
	Key string
	// KeyTTL is the least time for which the group retains Key, up to 24 hours. The
	// default is 2 minutes, and for as long as it is among the latest 250,000. A repeat must give the same.
	KeyTTL time.Duration
}

// Send delivers one message and returns its index. It does not retain payload.
// Each call is a request of its own; a [Producer] is much faster for many messages.
func (c *Client) Send(ctx context.Context, payload []byte, options SendOptions) (uint64, error) {
	return c.SendBatch(ctx, [][]byte{payload}, options)
}

// SendBatch delivers all the messages or none, at consecutive indexes, and returns the first.
func (c *Client) SendBatch(ctx context.Context, payloads [][]byte, options SendOptions) (uint64, error) {
	receipt, err := c.http.Post(ctx, httpclient.PostOptions(options), payloads...)
	return receipt.Index, err
}

// Producer gathers messages into batches, and delivers each once, in the order in which
// Send accepted them. It never delays a message to fill a batch. After a failure it
// sends nothing more, so what was delivered is always a prefix. It is safe for concurrent use.
type Producer struct{ producer *httpclient.Producer }

// NewProducer returns a producer for the topics, which may be none. It runs until it is closed or ctx ends.
func (c *Client) NewProducer(ctx context.Context, topics ...string) *Producer {
	return &Producer{producer: c.http.NewProducer(ctx, slices.Clone(topics), nil)}
}

// Send copies payload into the queue. It blocks only while that holds 2 MiB or 65,536 messages.
func (p *Producer) Send(ctx context.Context, payload []byte) (Pending, error) {
	pending, err := p.producer.Add(ctx, payload)
	return Pending{pending: pending}, err
}

// Close waits until the queue is delivered, and returns the failure that stopped the producer, if any.
func (p *Producer) Close() error {
	_, err := p.producer.Close()
	return err
}

// Pending is a message that a [Producer] has queued. It need not be waited for.
type Pending struct{ pending httpclient.Pending }

// Wait returns the message's index once it is delivered. If ctx ends first the
// message stays queued, and Wait may be called again.
func (p Pending) Wait(ctx context.Context) (uint64, error) { return p.pending.Wait(ctx) }

// Sent counts the messages that [Client.SendLines] has delivered.
type Sent struct {
	Count int64 `json:"count"`
	Bytes int64 `json:"bytes"`
	// First and Last are indexes. Other senders' messages may lie between them.
	First uint64 `json:"first,omitempty"`
	Last  uint64 `json:"last,omitempty"`
	// InDoubt is the number of further messages whose outcome is unknown after a
	// failure. Either all or none of them are delivered.
	InDoubt int `json:"in_doubt,omitempty"`
}

// SendLines sends each line of input, without its LF or CRLF, as a [Producer] does. It calls
// onProgress, unless that is nil, after each batch. A read of input may still be blocked when it returns.
func (c *Client) SendLines(ctx context.Context, input io.Reader, topics []string, onProgress func(Sent)) (Sent, error) {
	sent, err := c.http.SendLines(ctx, input, topics, func(sent httpclient.Sent) {
		if onProgress != nil {
			onProgress(Sent(sent))
		}
	})
	return Sent(sent), err
}
