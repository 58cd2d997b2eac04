package statemachine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/canonical"
)

// A command's payload is a header, the name of its type unless that is empty, and
// then the encoded command:
//
//	| format: 1 byte | call ID: 8 | minimum version: 4 | [nameMarker | length: 1 | name] | msgpack |
//
// The call ID routes the result to the caller. A keyed command has [NoCall],
// since its payload must be identical in every attempt.
const (
	commandFormat = 0xc1 // starts no valid msgpack, JSON or UTF-8
	nameMarker    = 0xc1
	headerSize    = 13
)

// Limits of one core.
const (
	MaxCommandTypes      = 1024
	MaxCommandNameLength = math.MaxUint8
)

// maxPooledBufferSize keeps one large command or result from pinning memory.
const maxPooledBufferSize = 1 << 20

type commandHeader struct {
	callID     uint64
	minVersion uint32
}

func (h commandHeader) appendTo(payload []byte) []byte {
	payload = append(payload, commandFormat)
	payload = binary.BigEndian.AppendUint64(payload, h.callID)
	return binary.BigEndian.AppendUint32(payload, h.minVersion)
}

func parseCommand(payload []byte) (header commandHeader, name, body []byte, err error) {
	if len(payload) < headerSize || payload[0] != commandFormat {
		return header, nil, nil, errors.New("the message was not submitted through a replica, or comes from a newer tomcast")
	}
	header.callID = binary.BigEndian.Uint64(payload[1:])
	header.minVersion = binary.BigEndian.Uint32(payload[9:])
	body = payload[headerSize:]
	if len(body) == 0 || body[0] != nameMarker {
		return header, nil, body, nil
	}
	if len(body) < 2 || len(body) < 2+int(body[1]) {
		return header, nil, nil, errors.New("the name of its type is truncated")
	}
	nameEnd := 2 + int(body[1])
	return header, body[2:nameEnd], body[nameEnd:], nil
}

// CommandInfo is convertible to replica.CommandInfo.
type CommandInfo struct {
	Index     uint64
	GroupTime time.Time
	Sender    clock.ProcessID
}

// AnyCommandType is a *[CommandType] of the state S, with any command and result.
type AnyCommandType[S any] interface {
	Name() string
	newExecutor(*Core[S]) (executor, error)
}

// CommandType is a named function from a command C to a result R, which changes a
// state S. It is safe for concurrent use, by any number of cores.
type CommandType[S, C, R any] struct {
	name        string
	encodedName []byte
	apply       func(*S, CommandInfo, C) (R, error)

	commandCodec canonical.Codec[C]
	resultCodec  canonical.Codec[R]
	typeErr      error // why C or R cannot be replicated
	isPointer    bool
	buffers      sync.Pool // of *CommandBuffer[C]
}

// NewCommandType returns a command type, which [NewCore] validates. Its methods may
// be called only after that has succeeded.
func NewCommandType[S, C, R any](name string, apply func(*S, CommandInfo, C) (R, error)) *CommandType[S, C, R] {
	t := &CommandType[S, C, R]{name: name, apply: apply, isPointer: reflect.TypeFor[C]().Kind() == reflect.Pointer}
	if name != "" {
		t.encodedName = append([]byte{nameMarker, byte(len(name))}, name...)
	}
	t.buffers.New = func() any { return &CommandBuffer[C]{pool: &t.buffers} }
	t.typeErr = t.buildCodecs()
	return t
}

func (t *CommandType[S, C, R]) buildCodecs() (err error) {
	t.commandCodec, err = canonical.ForCommand[C]()
	if err != nil {
		return newTypeError(t.describe(), err)
	}
	t.resultCodec, err = canonical.For[R]()
	if err != nil {
		return newTypeError("result of the "+t.describe(), err)
	}
	return nil
}

// Name returns the stored name.
func (t *CommandType[S, C, R]) Name() string { return t.name }

func (t *CommandType[S, C, R]) describe() string {
	if t.name == "" {
		return "command"
	}
	return fmt.Sprintf("command %q", t.name)
}

// CommandBuffer is an encoded command. Pooling keeps both the command and its
// payload off the heap.
type CommandBuffer[C any] struct {
	// Payload is the message to multicast. It is valid until Release.
	Payload []byte
	// MinVersion is the application version that the view must have reached when
	// the command is delivered. Otherwise every replica rejects the command.
	MinVersion uint32

	command C
	encoder canonical.Encoder
	pool    *sync.Pool
}

// Release makes the buffer available for reuse. Calling it is optional.
func (b *CommandBuffer[C]) Release() {
	if cap(b.Payload) <= maxPooledBufferSize {
		b.pool.Put(b)
	}
}

// Encode encodes command for the call with the given ID, or for [NoCall]. An error
// matches [ErrType].
func (t *CommandType[S, C, R]) Encode(command C, callID uint64) (*CommandBuffer[C], error) {
	buffer := t.buffers.Get().(*CommandBuffer[C])
	buffer.command = command
	receiver := any(&buffer.command)
	if t.isPointer {
		receiver = buffer.command
		if reflect.ValueOf(receiver).IsNil() {
			return nil, newTypeError(t.describe(), errors.New("it is a nil pointer"))
		}
	}
	header := commandHeader{callID: callID}
	if versioned, ok := receiver.(interface{ MinVersion() uint32 }); ok {
		header.minVersion = versioned.MinVersion()
	}
	prefix := append(header.appendTo(buffer.Payload[:0]), t.encodedName...)
	payload, err := t.commandCodec.Append(&buffer.encoder, prefix, &buffer.command)
	if err != nil {
		return nil, newTypeError(t.describe(), err)
	}
	buffer.Payload = payload
	buffer.MinVersion = header.minVersion
	buffer.command = *new(C)
	return buffer, nil
}
