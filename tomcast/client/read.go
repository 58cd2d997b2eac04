package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi"
	httpclient "github.com/tomcast/tomcast/internal/httpapi/client"
)

// payloadBlockBytes is the size of the allocations that small payloads share.
const payloadBlockBytes = 32 << 10

// Message is a delivered message. Every reader gets the same values.
type Message struct {
	// Index is its position in the one order of all topics.
	Index uint64
	// Timestamp is the Lamport timestamp that ordered it.
	Timestamp clock.Timestamp
	// Time is the group's time. It never goes back, and is zero for a message that the first release stored.
	Time time.Time
	// Sender is the node that it was posted to.
	Sender clock.ProcessID
	// Topics may be kept but not changed.
	Topics []string
	// Payload is the caller's. It shares an allocation with its neighbours, so
	// copy a small one that is to be kept for long.
	Payload []byte
}

// ReadOptions select messages. The zero value reads the whole log, up to its current end.
type ReadOptions struct {
	// Topics, if any, selects the messages that have at least one of them. The limit is 64.
	Topics []string
	// After is the index after which to start.
	After uint64
	// Last, if set, starts that many selected messages before the end instead. new(uint64(0)) starts now.
	Last *uint64
	// Since, unless zero, starts at the first message whose Time is not before it.
	Since time.Time
	// Follow waits for new messages instead of stopping at the end.
	Follow bool
	// Stale reads a node's copy without asking the group whether it is current.
	Stale bool

	// OnIdle, if set, is called before each wait for the network, which is the time to
	// flush output or to commit. Its error ends the read.
	OnIdle func() error
	// OnOutage, if set, is called when no node can continue the read and the client keeps
	// retrying. OnRecovery, if set, is called when the read then continues.
	OnOutage   func(error)
	OnRecovery func()
}

var errStopped = errors.New("the caller has left the loop")

// Read yields the selected messages in order, each once. Unless Stale is set, they
// include every message whose send had returned before the loop began.
//
// If its node fails or is cut off, it continues from the same index at another.
// It yields an error, as its last value, when ctx ends or no node has served it
// for [Config.Timeout]. A loop that ends without an error has read everything.
func (c *Client) Read(ctx context.Context, options ReadOptions) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if options.Last != nil && (options.After != 0 || !options.Since.IsZero()) {
			yield(Message{}, errors.New("ReadOptions has Last with After or Since: expected it alone"))
			return
		}
		err := c.http.Tail(ctx, httpclient.TailOptions{
			Topics: options.Topics, After: options.After, Last: options.Last, Since: options.Since,
			Follow: options.Follow, Stale: options.Stale,
			OnOutage: options.OnOutage, OnRecovery: options.OnRecovery,
		}, &lineDecoder{yield: yield, onIdle: options.OnIdle})
		if err != nil && !errors.Is(err, errStopped) {
			yield(Message{}, err)
		}
	}
}

// lineDecoder implements [httpclient.Sink].
type lineDecoder struct {
	yield  func(Message, error) bool
	onIdle func() error

	// previous has the fields that metadata, the last line's, encodes.
	previous Message
	metadata string
	block    []byte // the unused part of an allocation
}

func (d *lineDecoder) Message(line httpapi.Line) error {
	err := d.decodeMetadata(line.Metadata)
	message := d.previous
	message.Index = line.Index
	if err == nil {
		message.Payload, err = d.decodePayload(line)
	}
	if err != nil {
		return fmt.Errorf("the message at index %d is malformed: %w", line.Index, err)
	}
	if !d.yield(message, nil) {
		return errStopped
	}
	return nil
}

func (d *lineDecoder) decodeMetadata(metadata []byte) error {
	if string(metadata) == d.metadata {
		return nil
	}
	d.metadata = string(metadata)
	origin, topics, err := httpapi.ParseMetadata(d.metadata)
	d.previous = Message{Timestamp: origin.Timestamp, Sender: origin.Sender, Topics: topics}
	if origin.TimeMicros != 0 {
		d.previous.Time = time.UnixMicro(origin.TimeMicros).UTC()
	}
	return err
}

func (d *lineDecoder) decodePayload(line httpapi.Line) ([]byte, error) {
	maxBytes := len(line.JSON)
	if maxBytes > payloadBlockBytes/8 {
		return line.AppendPayload(nil)
	}
	if maxBytes > len(d.block) {
		d.block = make([]byte, payloadBlockBytes)
	}
	payload, err := line.AppendPayload(d.block[:0])
	d.block = d.block[len(payload):]
	return payload[:len(payload):len(payload)], err
}

func (d *lineDecoder) Flush() error {
	if d.onIdle == nil {
		return nil
	}
	return d.onIdle()
}
