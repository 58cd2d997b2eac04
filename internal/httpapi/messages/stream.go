package messages

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	// streamBufferBytes is the size at which a stream's buffer is written. A subscriber
	// has that only while it is behind and one is free, and otherwise smallBufferBytes.
	streamBufferBytes = 64 << 10
	smallBufferBytes  = 1 << 10

	// keepAliveInterval is below the idle timeouts of common proxies.
	keepAliveInterval = 10 * time.Second
	// eventStreamPreamble makes EventSource reconnect after half a second instead of several.
	eventStreamPreamble = "retry: 500\n"
)

type streamRoute struct {
	log   replicatedLog
	cache *pageCache
	feed  *feed

	plainReads, subscribers, largeBuffers *handler.Limiter
}

func newStreamRoute(log replicatedLog, cacheBytes int, maxSubscribers int64) *streamRoute {
	cache := newPageCache(log, cacheBytes)
	return &streamRoute{
		log:          log,
		cache:        cache,
		feed:         &feed{log: log, cache: cache},
		plainReads:   handler.NewLimiter(maxPlainReads, "reads"),
		subscribers:  handler.NewLimiter(maxSubscribers, "subscribers"),
		largeBuffers: handler.NewLimiter(maxPlainReads, "large buffers"),
	}
}

// stream is one response. It reads the history at its client's pace, and holds
// only its buffer while the client is not reading.
type stream struct {
	route *streamRoute
	streamRequest
	w http.ResponseWriter

	// cursor.after is the last index that is completely encoded or skipped.
	cursor    cursor
	remaining uint64 // of the limit
	// partial is the encoding of a message that is partly encoded, up to offset, or nil.
	partial *payloadEncoding
	offset  int
	lines   httpapi.LineEncoder
	// lastEventID is the index from which an EventSource would resume.
	lastEventID uint64
	// hadNoView means that the node was not ready when the last heartbeat was due.
	hadNoView bool

	buffer      []byte
	bufferLimit int
	lastWrite   time.Time // zero until the headers are sent
	needsFlush  bool
}

func (route *streamRoute) getMessages(w http.ResponseWriter, r *http.Request) error {
	request, err := parseStreamRequest(r)
	if err != nil {
		return err
	}
	limiter := route.plainReads
	if request.follow {
		limiter = route.subscribers
	}
	err = limiter.TryAcquire(1)
	if err != nil {
		return err
	}
	defer limiter.Release(1)
	route.cache.addStream()
	defer route.cache.removeStream()

	s := &stream{route: route, streamRequest: request, w: w, cursor: newCursor(route.cache, request.topics), remaining: request.limit}
	endIndex, err := s.begin(r.Context())
	switch {
	case err != nil:
		return err
	case r.Method == http.MethodHead:
		_, _, err = s.cursor.getRecords(r.Context(), endIndex) // fails where GET would
		return err
	case s.follow:
		return s.finish(s.followLog(r.Context(), endIndex))
	}
	s.bufferLimit = streamBufferBytes
	return s.finish(s.sendUpTo(r.Context(), endIndex))
}

// begin finds the stream's start, sets the headers, and returns the log's current end.
func (s *stream) begin(ctx context.Context) (endIndex uint64, err error) {
	status, err := s.route.log.waitUntilReadable(ctx, s.stale)
	if err == nil {
		err = validateGroup(&status, s.group)
	}
	if err == nil {
		err = s.seekStart(ctx, &status)
	}
	if err != nil {
		return 0, err
	}
	contentType := "application/x-ndjson"
	if s.isEventStream {
		contentType = eventStreamType
	}
	handler.SetStreamHeaders(s.w, contentType)
	s.w.Header().Set(httpapi.GroupHeader, status.Group)
	s.w.Header().Set(httpapi.AfterHeader, strconv.FormatUint(s.cursor.after, 10))
	s.lastEventID = s.cursor.after
	return status.Index, nil
}

func validateGroup(status *tomcast.Status, expectedGroup string) error {
	switch {
	case expectedGroup != "" && status.Group == "":
		return tomcast.ErrNoView // it may still join the expected group
	case expectedGroup != "" && status.Group != expectedGroup:
		return httpapi.Errorf(http.StatusConflict, httpapi.GroupChanged,
			"this node is in group %s, not %s: it has been recovered or bootstrapped again, and messages may be lost", status.Group, expectedGroup)
	}
	return nil
}

func (s *stream) seekStart(ctx context.Context, status *tomcast.Status) (err error) {
	droppedIndex := max(status.Dropped, s.route.log.state.PrunedIndex())
	c := &s.cursor
	if s.since.After(time.Unix(0, 0)) {
		c.minTimeMicros = s.since.Add(time.Microsecond - 1).UnixMicro()
	}
	switch s.start {
	case startAtLast:
		c.after, err = c.findStartOfLast(ctx, s.lastCount, droppedIndex, status.Index)
		c.isVerified = true
	case startAtTime:
		c.after, err = s.route.log.node.IndexAtTime(s.since)
		c.isVerified = true
	case startAfterIndex:
		c.after = s.afterIndex
		c.isVerified = c.after == 0 || c.after == status.Index
	}
	if err != nil {
		return err
	}
	return c.skipDropped(droppedIndex) // the cache may still have them
}

// sendUpTo encodes the messages up to endIndex, and writes each full buffer.
func (s *stream) sendUpTo(ctx context.Context, endIndex uint64) error {
	for s.remaining > 0 {
		atEnd, err := s.fillBuffer(ctx, endIndex)
		switch {
		case err != nil || atEnd:
			return err
		case len(s.buffer) >= s.bufferLimit && !s.tryGrowBuffer():
			err = s.write()
		case !s.lastWrite.IsZero() && s.isHeartbeatDue():
			err = s.flush(true) // a long run of skipped messages must not look like a dead node
		default:
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fillBuffer encodes messages from one page. It must not block once it has the page.
func (s *stream) fillBuffer(ctx context.Context, endIndex uint64) (atEnd bool, err error) {
	records, data, err := s.cursor.getRecords(ctx, endIndex)
	for i := range records {
		if s.remaining == 0 || len(s.buffer) >= s.bufferLimit {
			break
		}
		r := &records[i]
		if s.cursor.matches(r, data) {
			s.encodeMessage(r, data)
		} else {
			s.cursor.after = r.index
		}
	}
	return len(records) == 0, err
}

// encodeMessage appends the rest of a message, or as much as fills the buffer.
func (s *stream) encodeMessage(r *record, data []byte) {
	message := r.getMessage(data)
	if s.partial == nil {
		s.partial = s.encoding
		if !s.encoding.accepts(message) {
			s.partial = base64Encoding
		}
		if s.isEventStream {
			s.appendEventID(r.index)
			s.buffer = append(s.buffer, "data: "...)
		}
		s.buffer = s.lines.AppendMetadata(s.buffer, r.index, r.origin, r.getTopics(data))
		s.buffer = append(s.buffer, s.partial.prefix...)
	}
	for s.offset < len(message) {
		if len(s.buffer) >= s.bufferLimit {
			return
		}
		var consumed int
		s.buffer, consumed = s.partial.appendFragment(s.buffer, message[s.offset:], s.bufferLimit-len(s.buffer))
		s.offset += consumed
	}
	s.buffer = append(append(s.buffer, s.partial.suffix...), '\n')
	if s.isEventStream {
		s.buffer = append(s.buffer, '\n')
	}
	s.partial = nil
	s.offset = 0
	s.cursor.after = r.index
	s.remaining--
}

func (s *stream) appendEventID(index uint64) {
	s.buffer = strconv.AppendUint(append(s.buffer, "id: "...), index, 10)
	s.buffer = append(s.buffer, '\n')
	s.lastEventID = index
}

func (s *stream) getHeartbeatInterval() time.Duration {
	if s.withHeartbeat {
		return httpapi.HeartbeatInterval
	}
	return keepAliveInterval
}

func (s *stream) isHeartbeatDue() bool {
	return (s.withHeartbeat || s.isEventStream) && time.Since(s.lastWrite) >= s.getHeartbeatInterval()
}

// appendHeartbeat also reports to an EventSource how far it has skipped, so that it does
// not resume from an index that retention has dropped. An ID without data is no event.
func (s *stream) appendHeartbeat() {
	if s.isEventStream {
		s.buffer = append(s.buffer, ":\n"...)
		if s.cursor.after != s.lastEventID {
			s.appendEventID(s.cursor.after)
		}
	}
	s.buffer = append(s.buffer, httpapi.HeartbeatLine...)
}

// flush sends the buffer or, if that is empty and allowHeartbeat is set, a heartbeat that is due.
func (s *stream) flush(allowHeartbeat bool) error {
	isStarted := !s.lastWrite.IsZero()
	if len(s.buffer) == 0 && s.partial == nil && allowHeartbeat && s.isHeartbeatDue() && (isStarted || !s.isEventStream) {
		s.appendHeartbeat()
	}
	err := s.write()
	if err != nil || !s.needsFlush {
		return err
	}
	s.needsFlush = false
	return http.NewResponseController(s.w).Flush()
}

func (s *stream) write() error {
	isFirst := s.lastWrite.IsZero()
	if len(s.buffer) == 0 && !isFirst {
		return nil
	}
	s.lastWrite = time.Now()
	s.needsFlush = true
	handler.ExtendWriteDeadline(s.w)
	if isFirst && s.isEventStream {
		_, _ = s.w.Write(s.formatPreamble()) // the next Write returns the same error
	}
	_, err := s.w.Write(s.buffer)
	s.buffer = s.buffer[:0]
	return err
}

// formatPreamble fixes a relative start, which would otherwise move if EventSource reconnected before its first event.
func (s *stream) formatPreamble() []byte {
	if s.start == startAfterIndex {
		return []byte(eventStreamPreamble + "\n")
	}
	return []byte(eventStreamPreamble + "id: " + s.w.Header().Get(httpapi.AfterHeader) + "\n\n")
}

// appendLastLine appends a line of JSON that is not a message.
func (s *stream) appendLastLine(eventType, line string) {
	if s.isEventStream {
		line = "event: " + eventType + "\ndata: " + line + "\n"
	}
	s.buffer = append(s.buffer, line...)
}

// finish ends the response. It returns err only if that can still be the response's status.
func (s *stream) finish(err error) error {
	switch {
	case err == nil && s.withEndLine:
		s.appendLastLine("end", httpapi.EndLine)
	case err == nil:
	case s.lastWrite.IsZero() && len(s.buffer) == 0:
		return err
	case s.partial != nil:
		// The line cannot be completed. Closing the connection makes the client resume before it.
		panic(http.ErrAbortHandler)
	default:
		apiError := handler.ToAPIError(err)
		if apiError.Status == http.StatusServiceUnavailable {
			apiError.Resume = &s.cursor.after
		}
		line, _ := json.Marshal(httpapi.ErrorResponse{Error: apiError}) // it has only strings and numbers
		s.appendLastLine("error", string(line)+"\n")
	}
	_ = s.write()                    // it fails only if the client has disconnected
	handler.ExtendWriteDeadline(s.w) // for the end of the body, after a long wait
	return nil
}
