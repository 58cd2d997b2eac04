// Package logstate is the replicated state of the ordered log that "tomcast node"
// serves: the topics, the result of each conditional append, and an index from
// topics to messages. It also defines how those are framed in a node's payloads.
// It does no I/O of its own.
package logstate

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/tomcast/tomcast/tomcast"
)

// Posted messages share the order with the commands of the node's own state.
// These bytes are stored data:
//
//	marker 0 message           a message without topics that itself begins with the marker
//	marker 1 command           of another state, such as the locks
//	marker 2 header message    a message with topics
//	marker 3 name              forgets a topic
//	message                    any other
//
// A kind byte on every payload would be simpler, but would cost each message a
// copy and a byte of its limit. No text begins with the marker.
//
// The header is five uvarints and a list:
//
//	count | hasCondition | lastIndex | keyClass | size of the list | comma-separated topics
//
// The first message of a post has the post's count, and decides for all. The others
// have a count of 0, and repeat the topics so that each can be read alone.
const (
	marker       = "\xfftomcast"
	escapePrefix = marker + "\x00"
	topicsPrefix = marker + "\x02"
	forgetPrefix = marker + "\x03"

	headerFieldCount = 5

	// CommandPrefix begins every command of another state. No post can yield such a
	// payload, and readers are not shown one.
	CommandPrefix = marker + "\x01"
)

// Post is how the messages of one request are appended.
type Post struct {
	// Topics are valid and distinct.
	Topics []string
	// HasCondition appends only if IfLastIndex is the last index of the only topic.
	HasCondition bool
	IfLastIndex  uint64
	// Key is the post's idempotency key, if any. A rejection is retained for as long.
	Key tomcast.Key
}

// GetHeaderBytes returns about how much the topics add to each message.
func (p *Post) GetHeaderBytes() (size int) {
	for _, topic := range p.Topics {
		size += len(topic) + 1
	}
	if size > 0 {
		size += len(topicsPrefix) + headerFieldCount
	}
	return size
}

// Frame replaces each message with its payload. It returns false, and changes
// nothing, if the headers of the topics would raise the total above maxBytes.
func (p *Post) Frame(messages [][]byte, maxBytes int) bool {
	if len(p.Topics) == 0 {
		for i, message := range messages {
			if bytes.HasPrefix(message, []byte(marker)) {
				messages[i] = append([]byte(escapePrefix), message...)
			}
		}
		return true
	}
	list := strings.Join(p.Topics, ",")
	first := p.appendHeader(make([]byte, 0, 128), len(messages), list)
	following := new(Post).appendHeader(make([]byte, 0, 128), 0, list)
	totalBytes := len(first) + (len(messages)-1)*len(following)
	for _, message := range messages {
		totalBytes += len(message)
	}
	if totalBytes > maxBytes {
		return false
	}
	buffer := make([]byte, 0, totalBytes)
	header := first
	for i, message := range messages {
		start := len(buffer)
		buffer = append(append(buffer, header...), message...)
		messages[i] = buffer[start:]
		header = following
	}
	return true
}

func (p *Post) appendHeader(b []byte, count int, list string) []byte {
	var hasCondition uint64
	if p.HasCondition {
		hasCondition = 1
	}
	b = append(b, topicsPrefix...)
	for _, field := range [...]uint64{uint64(count), hasCondition, p.IfLastIndex, uint64(classifyKey(p.Key)), uint64(len(list))} {
		b = binary.AppendUvarint(b, field)
	}
	return append(b, list...)
}

// FrameForget returns the payload that forgets a topic.
func FrameForget(topic string) []byte { return []byte(forgetPrefix + topic) }

// header is a parsed payload with topics.
type header struct {
	count, hasCondition, lastIndex, keyClass, listBytes uint64
	// content is the list of topics, and then the message.
	content []byte
}

func parseHeader(payload []byte) (h header, ok bool) {
	rest, ok := bytes.CutPrefix(payload, []byte(topicsPrefix))
	if !ok {
		return h, false
	}
	var fields [headerFieldCount]uint64
	for i := range fields {
		value, size := binary.Uvarint(rest)
		if size <= 0 {
			return h, false
		}
		fields[i] = value
		rest = rest[size:]
	}
	h = header{count: fields[0], hasCondition: fields[1], lastIndex: fields[2], keyClass: fields[3], listBytes: fields[4], content: rest}
	return h, h.keyClass <= maxKeyClass && h.listBytes > 0 && h.listBytes <= uint64(len(rest))
}

// Unframe returns the comma-separated topics of a posted message followed by the
// message itself, as a part of payload. isPosted is false for a command. A message
// with topics may have been rejected: see [State.IsRejected].
func Unframe(payload []byte) (content []byte, topicBytes int, isPosted bool) {
	if !bytes.HasPrefix(payload, []byte(marker)) {
		return payload, 0, true
	}
	h, hasTopics := parseHeader(payload)
	if hasTopics {
		return h.content, int(h.listBytes), true
	}
	content, isPosted = bytes.CutPrefix(payload, []byte(escapePrefix))
	return content, 0, isPosted
}
