package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

const (
	// initialIdleTimeout is how long a server may send nothing before the next is
	// tried. It is above the time that a node takes to report that it has no view.
	// It doubles with each round, in case all the servers are only slow.
	initialIdleTimeout = 3 * time.Second

	initialBackoff = 10 * time.Millisecond
	maxBackoff     = 250 * time.Millisecond
)

// retryPolicy says when failOver stops retrying.
type retryPolicy struct {
	// timeout is the time without progress after which no attempt starts. Each
	// server gets one attempt whatever it is.
	timeout              time.Duration
	stopIfOutcomeUnknown bool
	// onRoundFailed, if set, is called when every server has failed and another round follows.
	onRoundFailed func(error)
}

// fatalError is a local failure, such as a write to a file, that another attempt would not fix.
type fatalError struct{ error }

// rejectionError means that one address does not accept this client: it refuses
// the credentials, or is not a tomcast node. Another address may accept it.
type rejectionError struct {
	cause *httpapi.Error
	// isConfigError means that the client's flags are wrong if every address rejects it.
	isConfigError bool
}

func (e rejectionError) Error() string { return e.cause.Message }

// serverFailure is the latest failure at one server.
type serverFailure struct {
	httpapi.Error
	server                     string
	isRejection, isConfigError bool
}

// failOver is the only retry loop. It calls run for the servers in turn until run
// succeeds, fails in a way that no server would change, is rejected by every
// server, or policy ends it.
func (c *Client) failOver(ctx context.Context, policy retryPolicy, run func(*attempt) error) (err error) {
	defer func() {
		if apiError, ok := errors.AsType[*httpapi.Error](err); ok && apiError.Status == http.StatusServiceUnavailable {
			apiError.Cause = ctx.Err()
		}
	}()
	a := &attempt{client: c}
	state := newRetryState(policy.timeout)
	serverCount := int32(len(c.servers))
	for index := c.preferred.Load(); ; index = (index + 1) % serverCount {
		a.server = c.servers[index]
		a.idleTimeout = state.idleTimeout
		a.progressed = false
		err := run(a)
		if err == nil {
			c.preferred.Store(index)
			return nil
		}
		if fatal, ok := errors.AsType[fatalError](err); ok {
			return fatal.error
		}
		failure := newServerFailure(a.server, err)
		a.outcomeUnknown = a.outcomeUnknown || failure.Outcome != httpapi.NotSent
		isServerSpecific := failure.isRejection || failure.Status == http.StatusServiceUnavailable
		if !isServerSpecific || errors.Is(ctx.Err(), context.Canceled) {
			return withOutcome(failure.Error, a.outcomeUnknown)
		}
		c.preferred.CompareAndSwap(index, (index+1)%serverCount)
		if a.progressed {
			state = newRetryState(policy.timeout)
		}
		state.recordFailure(failure)

		allTried := state.failureCount >= len(c.servers)
		allRejected := !slices.ContainsFunc(state.failures, func(f serverFailure) bool { return !f.isRejection })
		mustStop := ctx.Err() != nil || policy.stopIfOutcomeUnknown && a.outcomeUnknown
		if mustStop || allTried && (allRejected || !time.Now().Before(state.deadline)) {
			return state.summarize(a.outcomeUnknown)
		}
		if state.failureCount%len(c.servers) == 0 {
			if policy.onRoundFailed != nil {
				policy.onRoundFailed(state.summarize(a.outcomeUnknown))
			}
			state.backOff(ctx)
		}
	}
}

func newServerFailure(server string, err error) serverFailure {
	if rejection, ok := errors.AsType[rejectionError](err); ok {
		return serverFailure{Error: *rejection.cause, server: server, isRejection: true, isConfigError: rejection.isConfigError}
	}
	apiError, ok := errors.AsType[*httpapi.Error](err)
	if !ok {
		apiError = httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Unreachable, "%v", err)
	}
	return serverFailure{Error: *apiError, server: server}
}

func withOutcome(apiError httpapi.Error, outcomeUnknown bool) *httpapi.Error {
	// These are the result of the key's first use, whichever attempt that was.
	isFinal := apiError.Code == httpapi.ConditionFailed || apiError.Code == httpapi.TopicsFull
	if outcomeUnknown && apiError.Outcome == httpapi.NotSent && !isFinal {
		apiError.Outcome = httpapi.Unknown
	}
	return &apiError
}

// retryState covers the attempts since the call last made progress.
type retryState struct {
	deadline             time.Time
	backoff, idleTimeout time.Duration
	failureCount         int
	failures             []serverFailure // the latest of each server
}

func newRetryState(timeout time.Duration) retryState {
	return retryState{deadline: time.Now().Add(timeout), backoff: initialBackoff, idleTimeout: initialIdleTimeout}
}

func (s *retryState) recordFailure(failure serverFailure) {
	s.failureCount++
	index := slices.IndexFunc(s.failures, func(f serverFailure) bool { return f.server == failure.server })
	if index < 0 {
		s.failures = append(s.failures, failure)
	} else {
		s.failures[index] = failure
	}
}

func (s *retryState) backOff(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(s.backoff):
	}
	s.backoff = min(2*s.backoff, maxBackoff)
	s.idleTimeout = min(2*s.idleTimeout, max(time.Until(s.deadline), initialIdleTimeout))
}

// summarize lists every server's failure, under the status and code of the most relevant.
func (s *retryState) summarize(outcomeUnknown bool) error {
	var lines []string
	for _, failure := range s.failures {
		lines = append(lines, failure.server+": "+failure.Message)
	}
	chosen := slices.MinFunc(s.failures, func(a, b serverFailure) int { return a.rank() - b.rank() })
	chosen.Message = strings.Join(lines, "\n")
	if chosen.isConfigError && !outcomeUnknown {
		return ConfigError{errors.New(chosen.Message)}
	}
	return withOutcome(chosen.Error, outcomeUnknown)
}

// rank puts a rejection last, so that a call is reported as unavailable, and is
// retried by its caller, while any server might still accept it.
func (f *serverFailure) rank() int {
	switch {
	case f.isRejection:
		return 2
	case f.Code == httpapi.Unreachable:
		return 1
	}
	return 0
}
