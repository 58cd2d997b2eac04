package tomcast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
)

var errReserved = driver.NewNotSentError(errors.New("the node is reserved for its owner's messages: submit a command to the replica instead"))

// Multicast sends a message and returns once this node has delivered and applied it.
// While the node is not ready it waits, and nothing is sent.
func (n *Node) Multicast(ctx context.Context, payload []byte) (Receipt, error) {
	if n.isReserved {
		return Receipt{}, errReserved
	}
	if err := n.waitUntilSendable(ctx, len(payload)); err != nil {
		return Receipt{}, err
	}
	pending, err := n.send(ctx, payload)
	if err != nil {
		return Receipt{}, err
	}
	return pending.Wait(ctx)
}

// MulticastBatch is Multicast for messages that are delivered all or none, with
// no other between them. With a key, it delivers them at most once however often
// it is called, and every call returns the first receipt.
func (n *Node) MulticastBatch(ctx context.Context, key Key, payloads ...[]byte) (Receipt, error) {
	if n.isReserved {
		return Receipt{}, errReserved
	}
	return n.multicastBatch(ctx, key, payloads...)
}

func (n *Node) multicastBatch(ctx context.Context, key Key, payloads ...[]byte) (Receipt, error) {
	if len(payloads) == 0 {
		return Receipt{}, driver.NewNotSentError(errors.New("the batch is empty"))
	}
	if len(payloads) > MaxBatch {
		return Receipt{}, driver.NewNotSentError(fmt.Errorf("%w: %d messages, and the limit is %d", ErrTooLarge, len(payloads), MaxBatch))
	}
	if key.TTL < 0 || key.TTL > MaxKeyTTL {
		return Receipt{}, driver.NewNotSentError(fmt.Errorf("%w: Key.TTL is %v, and the range is 0 to %v", ErrTooLarge, key.TTL, MaxKeyTTL))
	}
	size := 0
	for _, payload := range payloads {
		size += len(payload)
	}
	if err := n.waitUntilSendable(ctx, size); err != nil {
		return Receipt{}, err
	}
	proposal := engine.Proposal{MessageCount: uint32(len(payloads)), Body: make([]byte, 0, size+len(payloads)*history.MessageOverhead)}
	for _, payload := range payloads {
		proposal.Body = history.AppendMessage(proposal.Body, payload)
	}
	if key.Name == "" {
		return n.orderEntry(ctx, proposal)
	}
	return n.orderKeyedEntry(ctx, key, proposal)
}

func (n *Node) orderKeyedEntry(ctx context.Context, key Key, proposal engine.Proposal) (Receipt, error) {
	indexBefore := n.driver.AppliedIndex()
	proposal.Key = key.encode(proposal.Body)
	receipt, err := n.orderEntry(ctx, proposal)
	for errors.Is(err, ErrResultUnavailable) {
		// The entry was ordered in a range that a snapshot replaced, so its result is
		// unknown here. Resend with the same key to get the original receipt.
		key.Since = cmp.Or(key.Since, indexBefore, SinceStart)
		proposal.Key = key.encode(proposal.Body)
		receipt, err = n.orderEntry(ctx, proposal)
		if sendErr, ok := errors.AsType[*driver.SendError](err); ok && !errors.Is(err, ErrKeyConflict) {
			err = driver.NewUnknownError(sendErr.Cause) // the first attempt may have been delivered
		}
	}
	return receipt, err
}

func (k Key) encode(batch []byte) *history.Key {
	encoded := history.NewKey(k.Name, k.Since, batch)
	encoded.TTLSeconds = uint32((k.TTL + time.Second - 1) / time.Second)
	return encoded
}

// orderEntry queues a whole entry and waits for its delivery.
func (n *Node) orderEntry(ctx context.Context, proposal engine.Proposal) (Receipt, error) {
	queued, err := n.driver.SendEntry(proposal)
	for err == nil && queued.Batch == nil {
		if err := n.waitForCapacity(ctx, queued.Room); err != nil {
			return Receipt{}, err
		}
		queued, err = n.driver.SendEntry(proposal)
	}
	if err != nil {
		return Receipt{}, err
	}
	return Pending{node: n, batch: queued.Batch}.Wait(ctx)
}

func (n *Node) waitForCapacity(ctx context.Context, capacity <-chan struct{}) error {
	startedAt := time.Now()
	err := n.await(ctx, capacity, nil)
	n.metrics.backpressureSeconds.Add(time.Since(startedAt).Seconds())
	if err != nil {
		return driver.NewNotSentError(n.wrapWithWaitReason(ctx, err))
	}
	return nil
}

// waitUntilSendable waits for readiness, so that a caller that cancels knows that
// nothing was sent.
func (n *Node) waitUntilSendable(ctx context.Context, size int) error {
	if err := n.validateSend(ctx, size); err != nil {
		return err
	}
	if err := n.WaitReady(ctx); err != nil {
		return driver.NewNotSentError(err)
	}
	return nil
}

func (n *Node) validateSend(ctx context.Context, size int) error {
	switch err := ctx.Err(); {
	case size > MaxPayload:
		return driver.NewNotSentError(fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, MaxPayload))
	case n.cfg.Observer:
		return driver.NewNotSentError(ErrObserver)
	case err != nil:
		return driver.NewNotSentError(err)
	}
	return nil
}

// Send copies a message into the node's queue, where it stays through view
// changes until it is delivered or the node stops. It blocks only while the
// queue is full.
func (n *Node) Send(ctx context.Context, payload []byte) (Pending, error) {
	if n.isReserved {
		return Pending{}, errReserved
	}
	return n.send(ctx, payload)
}

func (n *Node) send(ctx context.Context, payload []byte) (Pending, error) {
	if err := n.validateSend(ctx, len(payload)); err != nil {
		return Pending{}, err
	}
	for {
		queued, err := n.driver.Send(payload)
		if err != nil {
			return Pending{}, err
		}
		if queued.Batch != nil {
			return Pending{n, queued.Batch, queued.Offset}, nil
		}
		if err := n.waitForCapacity(ctx, queued.Room); err != nil {
			return Pending{}, err
		}
	}
}

// Pending is a message that Send has queued. It need not be waited for.
type Pending struct {
	node   *Node
	batch  *driver.Batch
	offset uint32
}

// Wait returns once this node has delivered and applied the message. If ctx ends
// first the message stays queued, and Wait may be called again.
func (p Pending) Wait(ctx context.Context) (Receipt, error) {
	if p.batch == nil {
		return Receipt{}, ErrNotSent
	}
	if !p.batch.IsComplete() {
		// A caller may poll its whole queue like this, and finding the reason takes microseconds.
		if err := ctx.Err(); errors.Is(err, context.Canceled) {
			return Receipt{}, driver.NewUnknownError(err)
		}
		err := p.node.await(ctx, p.batch.Done(), nil)
		if err != nil && !p.batch.IsComplete() {
			return Receipt{}, driver.NewUnknownError(p.node.wrapWithWaitReason(ctx, err))
		}
	}
	outcome, err := p.batch.Outcome()
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{Index: outcome.Index + uint64(p.offset), Timestamp: outcome.Timestamp, Repeat: outcome.Result == history.KeyRepeated}, nil
}
