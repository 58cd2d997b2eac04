package httpapi

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/tomcast/tomcast/clock"
)

// HeartbeatInterval is the time between heartbeats on an idle stream.
const HeartbeatInterval = 500 * time.Millisecond

// Lines of a stream that are not messages. A client gets them only if it asks,
// with heartbeat=true and end=true.
const (
	HeartbeatLine = "\n"
	EndLine       = `{"end":true}` + "\n"
)

// A streamed message is one line of JSON. It is formatted and parsed here
// because encoding/json would be most of the cost of a stream:
//
//	{"index":7,"timestamp":"3.1","time":"2027-01-08T15:04:05.000006Z","sender":1,"topics":["a"],"data":"aGk="}
const (
	indexPrefix     = `{"index":`
	timestampPrefix = `,"timestamp":"`
	timePrefix      = `,"time":"`
	senderPrefix    = `,"sender":`
	topicsPrefix    = `,"topics":["`
	// DataPrefix and DataSuffix enclose a payload in base64, and end the object.
	DataPrefix = `,"data":"`
	DataSuffix = `"}`

	timeLayout = "2006-01-02T15:04:05.000000Z"
)

// Origin is what the messages that travelled together have in common.
type Origin struct {
	Timestamp clock.Timestamp
	// TimeMicros is the group time since the Unix epoch, or 0 for a message that has none.
	TimeMicros int64
	Sender     clock.ProcessID
}

// NewOrigin accepts the zero groupTime.
func NewOrigin(timestamp clock.Timestamp, groupTime time.Time, sender clock.ProcessID) Origin {
	origin := Origin{Timestamp: timestamp, Sender: sender}
	if !groupTime.IsZero() {
		origin.TimeMicros = groupTime.UnixMicro()
	}
	return origin
}

// LineEncoder formats lines. The zero value is ready to use.
type LineEncoder struct {
	origin     Origin
	originText []byte
}

// AppendMetadata appends a message's line up to its payload. topics is a
// comma-separated list of valid names.
func (e *LineEncoder) AppendMetadata(b []byte, index uint64, origin Origin, topics []byte) []byte {
	if origin != e.origin || e.originText == nil {
		e.origin = origin
		e.originText = origin.appendFields(e.originText[:0])
	}
	b = strconv.AppendUint(append(b, indexPrefix...), index, 10)
	b = append(b, e.originText...)
	if len(topics) == 0 {
		return b
	}
	separator := topicsPrefix
	for name := range bytes.SplitSeq(topics, []byte(",")) {
		b = append(append(b, separator...), name...)
		separator = `","`
	}
	return append(b, `"]`...)
}

func (o Origin) appendFields(b []byte) []byte {
	b, _ = o.Timestamp.AppendText(append(b, timestampPrefix...)) // it never fails
	b = append(b, '"')
	if o.TimeMicros != 0 {
		b = time.UnixMicro(o.TimeMicros).UTC().AppendFormat(append(b, timePrefix...), timeLayout)
		b = append(b, '"')
	}
	return strconv.AppendUint(append(b, senderPrefix...), uint64(o.Sender), 10)
}

// Line is a streamed message that is still encoded. It shares memory with the argument of [ParseLine].
type Line struct {
	Index uint64
	// JSON is the complete line, with its newline.
	JSON []byte
	// Metadata is the text between the index and the payload. Consecutive lines often have the same.
	Metadata []byte
	data     []byte
}

// ParseLine parses a line whose payload is in base64. It returns false if the line is not a message.
func ParseLine(line []byte) (Line, bool) {
	rest, hasPrefix := bytes.CutPrefix(line, []byte(indexPrefix))
	rest, hasSuffix := bytes.CutSuffix(rest, []byte(DataSuffix+"\n"))
	fields, data, hasData := bytes.Cut(rest, []byte(DataPrefix))
	digits, _, _ := bytes.Cut(fields, []byte(","))
	index, err := strconv.ParseUint(string(digits), 10, 64)
	return Line{Index: index, JSON: line, Metadata: fields[len(digits):], data: data}, hasPrefix && hasSuffix && hasData && err == nil
}

// ParseMetadata decodes [Line.Metadata]. It ignores fields that it does not know.
func ParseMetadata(metadata string) (origin Origin, topics []string, err error) {
	findField := func(prefix, terminator string) string {
		_, rest, _ := strings.Cut(metadata, prefix)
		value, _, _ := strings.Cut(rest, terminator)
		return value
	}
	timestampErr := origin.Timestamp.UnmarshalText([]byte(findField(timestampPrefix, `"`)))
	sender, senderErr := strconv.ParseUint(findField(senderPrefix, ","), 10, 32)
	origin.Sender = clock.ProcessID(sender)
	var timeErr error
	if text := findField(timePrefix, `"`); text != "" {
		var groupTime time.Time
		groupTime, timeErr = time.Parse(time.RFC3339, text)
		origin.TimeMicros = groupTime.UnixMicro()
	}
	if list := findField(topicsPrefix, `"]`); list != "" {
		topics = strings.Split(list, `","`)
	}
	return origin, topics, errors.Join(timestampErr, senderErr, timeErr)
}

// AppendPayload appends the decoded message.
func (l Line) AppendPayload(b []byte) ([]byte, error) {
	return base64.StdEncoding.AppendDecode(b, l.data)
}
