package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

const (
	// minUploadBytesPerSecond extends the idle timeout for a large body.
	minUploadBytesPerSecond = 1 << 20
	maxErrorBytes           = 64 << 10
)

var errIdleTimeout = errors.New("the server sent nothing within the idle timeout")

// attempt is the use of one server within a call.
type attempt struct {
	client      *Client
	server      string
	idleTimeout time.Duration
	// outcomeUnknown means that an earlier attempt may have taken effect.
	outcomeUnknown bool
	// progressed is set by an attempt that received data before it failed. It restarts the call's timeout.
	progressed bool
}

func (a *attempt) get[T any](ctx context.Context, path string) (T, error) {
	return a.call[T](ctx, Request{Method: http.MethodGet, Path: path}, nil)
}

func (a *attempt) call[T any](ctx context.Context, request Request, header http.Header) (result T, err error) {
	response, err := a.open(ctx, request, header)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return result, newUnreachableError(request, true, err)
	}
	if json.Unmarshal(body, &result) != nil {
		return result, newUnknownProtocolError(response)
	}
	return result, nil
}

// open returns a successful response, whose body fails after the idle timeout.
func (a *attempt) open(ctx context.Context, request Request, header http.Header) (*http.Response, error) {
	var connectionCount atomic.Int32
	ctx, cancel := context.WithCancelCause(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connectionCount.Add(1) },
	}))
	httpRequest, err := http.NewRequestWithContext(ctx, request.Method, a.server+request.Path, bytes.NewReader(request.Body))
	if err != nil {
		cancel(nil)
		return nil, fatalError{err}
	}
	if header != nil {
		httpRequest.Header = header
	}
	if a.client.token != "" {
		httpRequest.Header.Set("Authorization", "Bearer "+a.client.token)
	}
	uploadTime := time.Duration(len(request.Body)) * time.Second / minUploadBytesPerSecond
	timer := time.AfterFunc(a.idleTimeout+request.Wait+uploadTime, func() { cancel(errIdleTimeout) })
	response, err := a.client.transport.RoundTrip(httpRequest)
	timer.Stop()
	// The transport resends a keyed request whose reused connection broke.
	if connectionCount.Load() > 1 && request.Key != "" {
		a.outcomeUnknown = true
	}
	if err != nil {
		cancel(nil)
		return nil, classifyTransportError(request, connectionCount.Load() > 0, err)
	}
	response.Body = &idleTimeoutBody{ReadCloser: response.Body, timer: timer, timeout: a.idleTimeout, cancel: cancel}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	return nil, a.classifyResponse(request, response)
}

func (a *attempt) classifyResponse(request Request, response *http.Response) error {
	status := response.StatusCode
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // a partial body is classified by its status
	apiError := parseError(body)
	if apiError != nil {
		apiError.Status = status
		if status == http.StatusUnauthorized || status == http.StatusForbidden {
			return rejectionError{cause: apiError}
		}
		return apiError
	}
	// The response is from a proxy, or from another kind of server.
	switch {
	case status >= http.StatusInternalServerError:
		return newUnreachableError(request, true, errors.New(response.Status))
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return newUnreachableError(request, false, errors.New(response.Status))
	case status == http.StatusRequestEntityTooLarge:
		apiError = httpapi.Errorf(status, httpapi.TooLarge,
			"a proxy refused a body of %d bytes: raise its limit, which in nginx is client_max_body_size", len(request.Body))
		if request.splittable && !a.outcomeUnknown {
			return apiError
		}
		return rejectionError{cause: apiError}
	case bytes.Contains(body, []byte("HTTPS server")): // net/http's response to plain HTTP on a TLS port
		return rejectionError{cause: httpapi.Errorf(status, httpapi.Unreachable, "the server uses TLS: give --ca-file and --token-file"), isConfigError: true}
	}
	return newUnknownProtocolError(response)
}

// parseError returns nil unless text is an [httpapi.ErrorResponse].
func parseError(text []byte) *httpapi.Error {
	var response httpapi.ErrorResponse
	if json.Unmarshal(text, &response) != nil {
		return nil
	}
	return response.Error
}

func newUnknownProtocolError(response *http.Response) error {
	apiError := httpapi.Errorf(response.StatusCode, httpapi.Unreachable, "the response, with status %q, is not that of a tomcast node", response.Status)
	if response.StatusCode/100 == 2 && response.Request.Method != http.MethodGet {
		apiError.Outcome = httpapi.Unknown
	}
	return rejectionError{cause: apiError}
}

func classifyTransportError(request Request, connected bool, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return rejectionError{cause: httpapi.Errorf(http.StatusUnauthorized, httpapi.Unreachable,
			"%v: give this group's ca.crt as --ca-file, and a node's HTTP address, not its peer port", err)}
	}
	header, ok := errors.AsType[tls.RecordHeaderError](err)
	if ok && string(header.RecordHeader[:]) == "HTTP/" {
		return rejectionError{cause: httpapi.Errorf(http.StatusBadRequest, httpapi.Unreachable,
			"the server does not use TLS: write its address as http://host:port")}
	}
	return newUnreachableError(request, connected, err)
}

func newUnreachableError(request Request, mayHaveArrived bool, cause error) error {
	apiError := httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Unreachable, "%v", cause)
	if mayHaveArrived && request.Method != http.MethodGet {
		apiError.Outcome = httpapi.Unknown
	}
	return apiError
}

// idleTimeoutBody times each Read, and not what the caller does between them.
type idleTimeoutBody struct {
	io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func (b *idleTimeoutBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *idleTimeoutBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
