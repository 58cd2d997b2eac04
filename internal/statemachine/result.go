package statemachine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/tomcast"
)

// A stored keyed result is one of:
//
//	no bytes                                  the version gate rejected the command
//	refusalMarker, size: 4, refusal, result   the handler returned an error
//	unencodableMarker, text                   the result could not be encoded, for that reason
//	anything else                             the encoded result
const (
	unencodableMarker = 0xc1       // starts no valid msgpack
	refusalMarker     = "\xc1\x00" // no reason starts with NUL
	refusalHeaderSize = len(refusalMarker) + 4
)

var errRejected = fmt.Errorf("%w: %w: an older member joined before it was ordered", tomcast.ErrNotSent, ErrVersion)

var resultDecoders = sync.Pool{New: func() any { return new(canonical.Decoder) }}

// takeCall unregisters and returns the call at this node that waits for message, or nil.
func (m *Core[S]) takeCall(message *tomcast.Message, callID uint64) anyCall {
	if m.config.ID != 0 && message.Sender != m.config.ID {
		return nil
	}
	return m.calls.remove(callID)
}

// recordRejection records that the version gate rejected the command in message.
func (m *Core[S]) recordRejection(message *tomcast.Message, callID uint64) {
	m.outcomes.add(message.Index, outcomeRejected)
	if message.Keyed {
		m.storeKeyedResult(message, nil)
		return
	}
	call := m.takeCall(message, callID)
	if call != nil {
		call.setError(&errRejected)
	}
}

func (m *Core[S]) storeKeyedResult(message *tomcast.Message, encoded []byte) {
	m.keyedResults.add(message.Index, encoded, message.GroupTime, message.KeyTTL)
}

// recordResult stores the outcome for a keyed message, or passes it to the call.
func (e *typedExecutor[S, C, R]) recordResult(message *tomcast.Message, callID uint64) {
	if message.Keyed {
		e.core.storeKeyedResult(message, e.encodeOutcome())
		return
	}
	call, _ := e.core.takeCall(message, callID).(*Call[R])
	if call == nil {
		return
	}
	call.err = nil
	if e.refusal != nil {
		call.err = new(error(e.refusal))
	}
	err := e.copyResult(&call.result)
	if err != nil {
		call.result = *new(R)
		call.err = new(newUnencodableResultError(err))
	}
}

// copyResult makes a deep copy, since e.result may share memory with the state.
func (e *typedExecutor[S, C, R]) copyResult(destination *R) error {
	if e.resultCodec.IsFlat() {
		*destination = e.result
		return nil
	}
	encoded, err := e.appendResult(e.core.resultBuffer[:0])
	if err != nil {
		return err
	}
	return e.resultCodec.Decode(&e.core.decoder, encoded, destination)
}

// appendResult keeps the buffer that it returns for the next result.
func (e *typedExecutor[S, C, R]) appendResult(buffer []byte) ([]byte, error) {
	encoded, err := e.resultCodec.Append(&e.core.encoder, buffer, &e.result)
	if err == nil && cap(encoded) <= maxPooledBufferSize {
		e.core.resultBuffer = encoded
	}
	return encoded, err
}

// encodeOutcome returns the stored form of the result and the refusal. The bytes are
// valid until the next result is encoded.
func (e *typedExecutor[S, C, R]) encodeOutcome() []byte {
	encoded := e.core.resultBuffer[:0]
	if e.refusal != nil {
		encoded = append(encoded, refusalMarker+"size"...)
		encoded, _ = refusalCodec.Append(&e.core.encoder, encoded, e.refusal) // strings always encode
		binary.BigEndian.PutUint32(encoded[len(refusalMarker):], uint32(len(encoded)-refusalHeaderSize))
	}
	encoded, err := e.appendResult(encoded)
	if err != nil {
		return append([]byte{unencodableMarker}, err.Error()...)
	}
	return encoded
}

// FindKeyedResult returns a copy of the result of the keyed command that was delivered
// at index. An error matches [ErrRefused] or [tomcast.ErrResultUnavailable], or
// [tomcast.ErrNotSent] and [ErrVersion] if the version gate rejected the command.
func (t *CommandType[S, C, R]) FindKeyedResult(core *Core[S], index uint64) (R, error) {
	var zero R
	encoded, isStored := core.keyedResults.find(index)
	isRefusal := bytes.HasPrefix(encoded, []byte(refusalMarker))
	switch {
	case !isStored:
		return zero, fmt.Errorf("%w: the result of index %d was evicted, or exceeds replica.MaxResultBytes", tomcast.ErrResultUnavailable, index)
	case len(encoded) == 0:
		return zero, fmt.Errorf("%w; its key is now used, so retry with a new one", errRejected)
	case encoded[0] == unencodableMarker && !isRefusal:
		return zero, newUnencodableResultError(errors.New(string(encoded[1:])))
	}
	decoder := resultDecoders.Get().(*canonical.Decoder)
	defer resultDecoders.Put(decoder)
	var refused, err error
	if isRefusal {
		refused, encoded, err = decodeRefusal(decoder, encoded)
	}
	result := new(R)
	if err == nil {
		err = t.resultCodec.Decode(decoder, encoded, result)
	}
	if err != nil {
		return zero, fmt.Errorf("%w: %w: %w", tomcast.ErrResultUnavailable, ErrUndecodable, err)
	}
	return *result, refused
}

var errMalformedRefusal = errors.New("the stored refusal is malformed")

func decodeRefusal(decoder *canonical.Decoder, encoded []byte) (decoded *refusal, rest []byte, err error) {
	if len(encoded) < refusalHeaderSize {
		return nil, nil, errMalformedRefusal
	}
	size := binary.BigEndian.Uint32(encoded[len(refusalMarker):])
	rest = encoded[refusalHeaderSize:]
	if uint64(size) > uint64(len(rest)) {
		return nil, nil, errMalformedRefusal
	}
	decoded = new(refusal)
	err = refusalCodec.Decode(decoder, rest[:size], decoded)
	if err != nil || len(decoded.Texts) == 0 {
		return nil, nil, errMalformedRefusal
	}
	return decoded, rest[size:], nil
}

func newUnencodableResultError(cause error) error {
	return fmt.Errorf("%w: %w", tomcast.ErrResultUnavailable, newTypeError("result", cause))
}
