package httpapi

import (
	"errors"
	"fmt"
	"net/http"
)

// Code identifies a kind of error. Codes are stable; messages are not.
type Code string

// The error codes, which docs/http.md describes.
const (
	BadRequest          Code = "bad_request"
	Unauthorized        Code = "unauthorized"
	Forbidden           Code = "forbidden"
	NotFound            Code = "not_found"
	MethodNotAllowed    Code = "method_not_allowed"
	TooLarge            Code = "too_large"
	UnsupportedEncoding Code = "unsupported_encoding"
	KeyConflict         Code = "key_conflict"
	KeyExpired          Code = "key_expired"
	KeysFull            Code = "keys_full"
	ConditionFailed     Code = "condition_failed"
	TopicsFull          Code = "topics_full"
	Refused             Code = "refused"
	Dropped             Code = "dropped"
	Lost                Code = "lost"
	GroupChanged        Code = "group_changed"
	NoView              Code = "no_view"
	Observer            Code = "observer"
	Stopping            Code = "stopping"
	Busy                Code = "busy"
	Timeout             Code = "timeout"
	ResultUnavailable   Code = "result_unavailable"
	Stalled             Code = "stalled"
	Internal            Code = "internal"
	// Unreachable is set by the client when no node's response arrived.
	Unreachable Code = "unreachable"
)

// Outcome says whether a failed request took effect.
type Outcome string

// The outcomes.
const (
	NotSent   Outcome = "not_sent"
	Unknown   Outcome = "unknown"
	Delivered Outcome = "delivered"
)

// Error describes a failed request.
type Error struct {
	Status  int     `json:"-"`
	Code    Code    `json:"code"`
	Message string  `json:"message"`
	Outcome Outcome `json:"outcome"`
	// Resume is the index after which a reader can continue.
	Resume *uint64 `json:"resume,omitempty"`
	// LastIndex is the topic's actual last index, if the condition of an append failed.
	LastIndex *uint64 `json:"last_index,omitempty"`
	// Cause is the context's error, if that ended a client's call.
	Cause error `json:"-"`
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// ErrorResponse is the body of a failed request, or the last line of a failed stream.
type ErrorResponse struct {
	Error *Error `json:"error"`
}

// Errorf returns an Error with the outcome [NotSent].
func Errorf(status int, code Code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...), Outcome: NotSent}
}

// BadRequestf is [Errorf] with status 400.
func BadRequestf(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, BadRequest, format, args...)
}

// MayHaveTakenEffect reports whether err is an [*Error] whose outcome is not [NotSent].
func MayHaveTakenEffect(err error) bool {
	apiError, ok := errors.AsType[*Error](err)
	return ok && apiError.Outcome != NotSent
}
