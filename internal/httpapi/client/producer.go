package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// Sent counts the messages that are known to be delivered.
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

// Producer delivers messages once and in order, and stops at its first failure.
//
// Only one batch is in flight, which keeps the order through any retry. The next
// fills meanwhile, so a single message is sent at once and a burst is batched.
type Producer struct {
	client  *Client
	options PostOptions
	batches *batcher
	stopped chan struct{}

	// Only run uses these until stopped is closed.
	sent Sent
	err  error
	// maxBodyBytes is half the smallest body that was refused as too large, as by a proxy.
	maxBodyBytes int
}

// NewProducer starts a producer, which runs until it is closed or ctx ends. It
// calls onProgress, if set, on its own goroutine after each batch.
func (c *Client) NewProducer(ctx context.Context, topics []string, onProgress func(Sent)) *Producer {
	p := &Producer{client: c, options: PostOptions{Topics: topics}, batches: newBatcher(), stopped: make(chan struct{}), maxBodyBytes: math.MaxInt}
	go func() {
		defer close(p.stopped)
		stop := context.AfterFunc(ctx, func() { p.batches.close(ctx.Err()) })
		defer stop()
		p.err = p.run(ctx, onProgress)
		p.batches.abort(p.err)
	}()
	return p
}

// Add copies message into the next batch, and blocks while that is full.
func (p *Producer) Add(ctx context.Context, message []byte) (Pending, error) {
	if len(message) > httpapi.MaxPayloadBytes {
		return Pending{}, httpapi.Errorf(http.StatusRequestEntityTooLarge, httpapi.TooLarge,
			"the message has %d bytes: expected at most %d", len(message), httpapi.MaxPayloadBytes)
	}
	return p.batches.addMessage(ctx, message)
}

// Close sends what has been added, and waits.
func (p *Producer) Close() (Sent, error) {
	p.batches.close(io.EOF)
	<-p.stopped
	return p.sent, p.err
}

// SendLines delivers each line of input through a [Producer]. A read of input may still be blocked when it returns.
func (c *Client) SendLines(ctx context.Context, input io.Reader, topics []string, onProgress func(Sent)) (Sent, error) {
	p := c.NewProducer(ctx, topics, onProgress)
	go func() { p.batches.close(p.batches.addLines(ctx, input)) }()
	<-p.stopped
	return p.sent, p.err
}

func (p *Producer) run(ctx context.Context, onProgress func(Sent)) error {
	for {
		next, result, err := p.batches.takeBatch()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		result.err = p.sendBatch(ctx, next, result)
		result.unknownCount = p.sent.InDoubt
		close(result.done)
		if result.err != nil {
			return result.err
		}
		if onProgress != nil {
			onProgress(p.sent)
		}
	}
}

// sendBatch splits a batch that is refused as too large.
func (p *Producer) sendBatch(ctx context.Context, b batch, result *batchResult) error {
	if b.count() == 1 || b.encodedSize() <= p.maxBodyBytes {
		request := p.options.newRequest(b)
		request.splittable = b.count() > 1
		receipt, err := p.client.Call[httpapi.Receipt](ctx, request)
		if err == nil {
			p.recordDelivery(b, receipt, result)
			return nil
		}
		if httpapi.MayHaveTakenEffect(err) {
			p.sent.InDoubt = b.count() // halves under new keys could deliver the messages twice
			return err
		}
		apiError, ok := errors.AsType[*httpapi.Error](err)
		if !ok || apiError.Code != httpapi.TooLarge || !request.splittable {
			return err
		}
		p.maxBodyBytes = len(request.Body) / 2
	}
	first, second := b.split()
	err := p.sendBatch(ctx, first, result)
	if err != nil {
		return err
	}
	return p.sendBatch(ctx, second, result)
}

func (p *Producer) recordDelivery(b batch, receipt httpapi.Receipt, result *batchResult) {
	receipt.Count = b.count()
	result.receipts = append(result.receipts, receipt)
	if p.sent.Count == 0 {
		p.sent.First = receipt.Index
	}
	p.sent.Count += int64(b.count())
	p.sent.Bytes += int64(len(b.data))
	p.sent.Last = receipt.Index + uint64(b.count()) - 1
}

// batchResult may be read once done is closed.
type batchResult struct {
	done chan struct{}
	// receipts are those of the batch's delivered parts, in order.
	receipts []httpapi.Receipt
	// err stopped the rest, of which the first unknownCount may have been delivered.
	err          error
	unknownCount int
}

// Pending is a message that a [Producer] has accepted.
type Pending struct {
	result *batchResult
	offset int
}

// Wait returns the message's index once it is delivered.
func (p Pending) Wait(ctx context.Context) (uint64, error) {
	if p.result == nil {
		return 0, errors.New("the producer did not accept the message")
	}
	select {
	case <-p.result.done:
	case <-ctx.Done():
		return 0, &httpapi.Error{Code: httpapi.Timeout, Outcome: httpapi.Unknown, Message: "the message is still queued: " + ctx.Err().Error(), Cause: ctx.Err()}
	}
	offset := p.offset
	for _, receipt := range p.result.receipts {
		if offset < receipt.Count {
			return receipt.Index + uint64(offset), nil
		}
		offset -= receipt.Count
	}
	if offset < p.result.unknownCount {
		return 0, p.result.err
	}
	return 0, newNotSentError(p.result.err)
}

// newNotSentError is for a message that was not tried because of cause, whose own outcome may be unknown.
func newNotSentError(cause error) error {
	if errors.Is(cause, io.EOF) {
		return errors.New("the producer is closed")
	}
	apiError, ok := errors.AsType[*httpapi.Error](cause)
	if !ok {
		return fmt.Errorf("the producer has stopped: %w", cause)
	}
	return httpapi.Errorf(apiError.Status, apiError.Code, "the producer has stopped: %v", cause)
}
