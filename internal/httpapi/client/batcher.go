package client

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// maxBatchBytes limits a batch of several messages. A larger message is sent alone.
const maxBatchBytes = 2 << 20

// batch is consecutive messages.
type batch struct {
	data  []byte
	sizes []int // of each message in data
}

func (b batch) count() int { return len(b.sizes) }

func (b batch) encodedSize() (total int) {
	for _, size := range b.sizes {
		total += base64.StdEncoding.EncodedLen(size) + 1
	}
	return total
}

// encode returns a line of base64 for each message.
func (b batch) encode() []byte {
	body := make([]byte, 0, b.encodedSize())
	rest := b.data
	for _, size := range b.sizes {
		body = append(base64.StdEncoding.AppendEncode(body, rest[:size]), '\n')
		rest = rest[size:]
	}
	return body
}

// split halves the number of messages, which must be at least 2.
func (b batch) split() (first, second batch) {
	middle := b.count() / 2
	offset := 0
	for _, size := range b.sizes[:middle] {
		offset += size
	}
	return batch{b.data[:offset], b.sizes[:middle]}, batch{b.data[offset:], b.sizes[middle:]}
}

// batcher passes messages from the goroutines that add them to the one that sends them.
type batcher struct {
	mu       sync.Mutex
	changed  sync.Cond
	open     batch
	result   *batchResult // of open
	closeErr error        // why no more messages will be added
}

func newBatcher() *batcher {
	b := new(batcher)
	b.changed.L = &b.mu
	return b
}

// addLines returns io.EOF at the end of input.
func (b *batcher) addLines(ctx context.Context, input io.Reader) error {
	lines := newLineReader(input, httpapi.MaxPayloadBytes+len("\uFEFF\r\n"))
	for lineNumber := 1; ; lineNumber++ {
		line, readErr := lines.readLine()
		if lineNumber == 1 {
			var err error
			line, err = httpapi.TrimBOM(line)
			if err != nil {
				return err
			}
		}
		message := httpapi.TrimEOL(line)
		if errors.Is(readErr, errLineTooLong) || len(message) > httpapi.MaxPayloadBytes {
			return fmt.Errorf("line %d is over the limit of %d MiB", lineNumber, httpapi.MaxPayloadBytes>>20)
		}
		isUnterminatedLastLine := errors.Is(readErr, io.EOF) && len(line) > 0
		if readErr == nil || isUnterminatedLastLine {
			_, err := b.addMessage(ctx, message)
			if err != nil {
				return err
			}
		}
		if readErr != nil {
			return readErr
		}
	}
}

// addMessage copies message into the open batch, and blocks while that is full.
func (b *batcher) addMessage(ctx context.Context, message []byte) (Pending, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.hasRoomFor(message) {
		b.waitForCapacity(ctx, message)
	}
	if b.closeErr != nil {
		return Pending{}, newNotSentError(b.closeErr)
	}
	if !b.hasRoomFor(message) {
		return Pending{}, ctx.Err()
	}
	if b.open.count() == 0 {
		b.result = &batchResult{done: make(chan struct{})}
		b.changed.Broadcast()
	}
	b.open.data = append(b.open.data, message...)
	b.open.sizes = append(b.open.sizes, len(message))
	return Pending{result: b.result, offset: b.open.count() - 1}, nil
}

// waitForCapacity also returns when the batcher is closed or ctx ends. The caller holds b.mu.
func (b *batcher) waitForCapacity(ctx context.Context, message []byte) {
	stop := context.AfterFunc(ctx, func() { b.close(nil) }) // which only wakes the waiters
	defer stop()
	for b.closeErr == nil && ctx.Err() == nil && !b.hasRoomFor(message) {
		b.changed.Wait()
	}
}

func (b *batcher) hasRoomFor(message []byte) bool {
	count := b.open.count()
	return count == 0 || count < httpapi.MaxBatchMessages && len(b.open.data)+len(message) <= maxBatchBytes
}

// takeBatch waits for at least one message. The batch's memory is not reused; see [Request.Body].
func (b *batcher) takeBatch() (batch, *batchResult, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.open.count() == 0 {
		if b.closeErr != nil {
			return batch{}, nil, b.closeErr
		}
		b.changed.Wait()
	}
	taken := b.open
	b.open = batch{data: make([]byte, 0, min(len(taken.data), maxBatchBytes)), sizes: make([]int, 0, taken.count())}
	b.changed.Broadcast()
	return taken, b.result, nil
}

// abort closes the batcher, and fails the messages that it still has.
func (b *batcher) abort(cause error) {
	b.close(cause)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open.count() > 0 {
		b.result.err = cause
		close(b.result.done)
		b.open = batch{}
	}
}

// close records the first cause that is not nil. The open batch can still be taken.
func (b *batcher) close(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closeErr == nil {
		b.closeErr = cause
	}
	b.changed.Broadcast()
}
