package messages

import (
	"math"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

const eventStreamType = "text/event-stream"

var streamParameters = []string{"topic", "after", "last", "since", "limit", "follow", "encoding", "stale", "heartbeat", "end", "group"}

// startKind says how a request gives the start of its stream.
type startKind int

const (
	startAfterIndex startKind = iota
	startAtLast               // "after=now" is the last 0
	startAtTime
)

// streamRequest is a validated GET /v1/messages.
type streamRequest struct {
	topics     []string
	start      startKind
	afterIndex uint64
	lastCount  uint64
	// since also filters, because it may be in the future.
	since    time.Time
	limit    uint64
	encoding *payloadEncoding
	group    string

	isEventStream, follow, stale, withHeartbeat, withEndLine bool
}

func parseStreamRequest(r *http.Request) (streamRequest, error) {
	query := handler.ParseQuery(r)
	request := streamRequest{
		topics:        query.Topics(httpapi.MaxTopicsPerRead),
		limit:         query.Uint("limit", math.MaxUint64),
		encoding:      base64Encoding,
		group:         query.Get("group"),
		isEventStream: acceptsEventStream(r),
		stale:         query.Bool("stale"),
		withHeartbeat: query.Bool("heartbeat"),
		withEndLine:   query.Bool("end"),
	}
	request.follow = query.Bool("follow") || request.isEventStream && !query.Has("follow")
	if query.Has("encoding") {
		request.encoding = payloadEncodings[query.Get("encoding")]
	}
	if request.encoding == nil {
		return request, httpapi.BadRequestf("parameter encoding is %q: expected base64, text or json", query.Get("encoding"))
	}
	err := request.parseStart(query)
	if err == nil {
		err = request.parseLastEventID(r.Header.Values("Last-Event-ID"))
	}
	return request, err
}

func (request *streamRequest) parseStart(query *handler.Query) error {
	request.since = query.Time("since")
	switch {
	case query.Has("last") && (query.Has("after") || query.Has("since")):
		return httpapi.BadRequestf("parameter last is given with after or since: expected it alone")
	case query.Has("since") && !query.Has("after"):
		request.start = startAtTime
	case query.Has("last"):
		request.start = startAtLast
		request.lastCount = query.Uint("last", 0)
	case query.Get("after") == "now":
		request.start = startAtLast
	default:
		request.afterIndex = query.Uint("after", 0)
	}
	return query.Err
}

// parseLastEventID overrides the start, because EventSource reconnects to its original URL.
func (request *streamRequest) parseLastEventID(values []string) error {
	text := strings.Join(values, ",")
	if text == "" {
		return nil
	}
	index, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return httpapi.BadRequestf("Last-Event-ID is %q: expected an index", text)
	}
	request.start = startAfterIndex
	request.afterIndex = index
	return nil
}

func acceptsEventStream(r *http.Request) bool {
	for mediaRange := range strings.SplitSeq(strings.Join(r.Header["Accept"], ","), ",") {
		mediaType, parameters, _ := mime.ParseMediaType(mediaRange) // a malformed one matches nothing
		quality, err := strconv.ParseFloat(parameters["q"], 64)
		if mediaType == eventStreamType && (err != nil || quality > 0) {
			return true
		}
	}
	return false
}
