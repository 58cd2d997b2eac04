package handler

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast"
)

// errorCodes is in order of precedence. Status 503 directs a client to try another node.
var errorCodes = []struct {
	err    error
	status int
	code   httpapi.Code
}{
	{tomcast.ErrTooLarge, http.StatusRequestEntityTooLarge, httpapi.TooLarge},
	{tomcast.ErrKeyConflict, http.StatusUnprocessableEntity, httpapi.KeyConflict},
	{tomcast.ErrKeyExpired, http.StatusConflict, httpapi.KeyExpired},
	{tomcast.ErrKeyLimit, http.StatusServiceUnavailable, httpapi.KeysFull},
	{tomcast.ErrMembership, http.StatusConflict, httpapi.Refused},
	{tomcast.ErrBeyondHistory, http.StatusGone, httpapi.Lost},
	{tomcast.ErrObserver, http.StatusServiceUnavailable, httpapi.Observer},
	{tomcast.ErrNoView, http.StatusServiceUnavailable, httpapi.NoView},
	{tomcast.ErrClosed, http.StatusServiceUnavailable, httpapi.Stopping},
	{tomcast.ErrResultUnavailable, http.StatusServiceUnavailable, httpapi.ResultUnavailable},
	{context.Canceled, http.StatusServiceUnavailable, httpapi.Timeout},
	{context.DeadlineExceeded, http.StatusServiceUnavailable, httpapi.Timeout},
}

// ToAPIError converts a node's error. It returns an [*httpapi.Error] unchanged.
func ToAPIError(err error) *httpapi.Error {
	if apiError, ok := errors.AsType[*httpapi.Error](err); ok {
		return apiError
	}
	// WithNodeTimeout ends by cancellation, which means nothing to the client.
	message := strings.TrimSuffix(err.Error(), ": "+context.Canceled.Error())
	// Any other failure, such as the disk's, affects only this node.
	apiError := httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Internal, "%s", message)
	for _, entry := range errorCodes {
		if errors.Is(err, entry.err) {
			apiError.Status = entry.status
			apiError.Code = entry.code
			break
		}
	}
	if dropped, ok := errors.AsType[*tomcast.DroppedError](err); ok {
		apiError.Status = http.StatusGone
		apiError.Code = httpapi.Dropped
		apiError.Resume = &dropped.Resume
	}
	if errors.Is(err, tomcast.ErrOutcomeUnknown) {
		apiError.Outcome = httpapi.Unknown
	} else if errors.Is(err, tomcast.ErrResultUnavailable) {
		apiError.Outcome = httpapi.Delivered
	}
	return apiError
}

// ToReadError converts the error of a linearizable read. If a stale read could
// succeed instead, the message names its parameter and staleCommand.
func ToReadError(err error, staleCommand string) *httpapi.Error {
	apiError := *ToAPIError(err)
	if apiError.Code == httpapi.NoView || apiError.Code == httpapi.Timeout {
		apiError.Message += "; to read this node's copy, which may be behind, give stale=true or run `" + staleCommand + "`"
	}
	return &apiError
}

// ToBodyError converts a failure to read a request's body.
func ToBodyError(err error) *httpapi.Error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return httpapi.Errorf(http.StatusRequestEntityTooLarge, httpapi.TooLarge, "the body is over the limit of %d bytes", tooLarge.Limit)
	}
	return httpapi.BadRequestf("cannot read the body: %v", err)
}
