package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// maxStreamLineBytes fits the largest message in base64.
const maxStreamLineBytes = 2 * httpapi.MaxPayloadBytes

var (
	errStreamTruncated = errors.New("the stream was truncated")
	errNoHeartbeat     = errors.New("the node sends no heartbeats, so it is unresponsive or not in a working view")
)

// Sink receives the messages of a stream.
type Sink interface {
	// Message must not retain the line.
	Message(httpapi.Line) error
	// Flush is called before each wait for more.
	Flush() error
}

// TailOptions selects the messages that [Client.Tail] reads.
type TailOptions struct {
	// After is the index after which to start.
	After uint64
	// Last, if set, starts at that many messages before the end instead.
	Last *uint64
	// Since, unless zero, excludes the messages before that group time.
	Since time.Time
	// Topics, if any, selects the messages that have one of them.
	Topics []string
	// Follow waits for new messages instead of stopping at the end.
	Follow bool
	// Stale reads a node's copy without asking the group whether it is current.
	Stale bool
	// OnOutage, if set, is called when no server can serve the stream and Tail keeps
	// retrying. OnRecovery, if set, is called when the stream then continues.
	OnOutage   func(error)
	OnRecovery func()
}

// Tail passes messages to sink, each once and in order. If its node fails or is
// partitioned, it continues from the same index at another. It fails after the
// client's timeout without a message or a heartbeat. A nil error means that the
// stream was complete.
func (c *Client) Tail(ctx context.Context, options TailOptions, sink Sink) error {
	t := tailer{TailOptions: options, sink: sink}
	t.isStartRelative = options.Last != nil || !options.Since.IsZero() && options.After == 0
	policy := retryPolicy{timeout: c.timeout, onRoundFailed: t.reportOutage}
	return c.failOver(ctx, policy, func(a *attempt) error { return t.readStream(ctx, a) })
}

// tailer is the state of a Tail. Its After advances with each message.
type tailer struct {
	TailOptions
	sink  Sink
	group string
	// isStartRelative means that the first response has yet to give After.
	isStartRelative bool
	inOutage        bool
}

func (t *tailer) reportOutage(err error) {
	if !t.inOutage && t.OnOutage != nil {
		t.OnOutage(err)
	}
	t.inOutage = true
}

func (t *tailer) recordProgress(a *attempt) {
	a.progressed = true
	if t.inOutage && t.OnRecovery != nil {
		t.OnRecovery()
	}
	t.inOutage = false
}

func (t *tailer) openStream(ctx context.Context, a *attempt) (*http.Response, error) {
	var start string
	if t.Last != nil {
		start = fmt.Sprintf("last=%d&", *t.Last)
	} else if !t.isStartRelative {
		start = fmt.Sprintf("after=%d&", t.After)
	}
	path := fmt.Sprintf("/v1/messages?%sfollow=%t&stale=%t&heartbeat=true&end=true&group=%s", start, t.Follow, t.Stale, url.QueryEscape(t.group))
	if !t.Since.IsZero() {
		path += "&since=" + t.Since.UTC().Format(time.RFC3339Nano)
	}
	for _, topic := range t.Topics {
		path += "&topic=" + url.QueryEscape(topic)
	}
	return a.open(ctx, Request{Method: http.MethodGet, Path: path}, nil)
}

func (t *tailer) readStream(ctx context.Context, a *attempt) error {
	response, err := t.openStream(ctx, a)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header[httpapi.GroupHeader] == nil {
		return newUnknownProtocolError(response)
	}
	t.group = cmp.Or(t.group, response.Header.Get(httpapi.GroupHeader))
	if t.isStartRelative {
		// Another node must continue from this index, and not from its own end.
		t.After, err = strconv.ParseUint(response.Header.Get(httpapi.AfterHeader), 10, 64)
		if err != nil {
			return newUnknownProtocolError(response)
		}
		t.Last = nil
		t.isStartRelative = false
	}
	lines := newLineReader(flushingReader{response.Body, t.sink}, maxStreamLineBytes)
	for {
		text, err := lines.readLine()
		switch {
		case errors.Is(err, io.EOF): // a proxy can turn a broken connection into a clean end
			return errStreamTruncated
		case errors.Is(err, errIdleTimeout):
			return errNoHeartbeat
		case err != nil:
			return err
		case string(text) == httpapi.EndLine:
			return nil
		case string(text) == httpapi.HeartbeatLine:
			t.recordProgress(a)
			continue
		}
		line, isMessage := httpapi.ParseLine(text)
		if !isMessage {
			return t.handleErrorLine(text)
		}
		t.recordProgress(a)
		err = t.sink.Message(line)
		if err != nil {
			return fatalError{err}
		}
		t.After = line.Index
	}
}

func (t *tailer) handleErrorLine(text []byte) error {
	apiError := parseError(text)
	if apiError == nil {
		return fatalError{fmt.Errorf("the stream has a line that is not a message: %.80q", text)}
	}
	if apiError.Code == httpapi.Dropped || apiError.Code == httpapi.Lost {
		apiError.Status = http.StatusGone
		return apiError
	}
	apiError.Status = http.StatusServiceUnavailable
	if apiError.Resume != nil {
		t.After = *apiError.Resume // skips the other indexes that followed the last message
	}
	return apiError
}

// flushingReader flushes the sink before each read, which may block.
type flushingReader struct {
	reader io.Reader
	sink   Sink
}

func (r flushingReader) Read(p []byte) (int, error) {
	err := r.sink.Flush()
	if err != nil {
		return 0, fatalError{err}
	}
	return r.reader.Read(p)
}
