package lockapi

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	maxWait = 20 * time.Second
	// maxWaitingRequests leaves half of a server's connections to renewals and releases.
	maxWaitingRequests = 2048
)

type routes struct {
	node        *tomcast.Node
	locks       *lock.Service
	waitLimiter *handler.Limiter
}

// Mount adds the routes to mux. The caller must add authentication.
func Mount(mux *http.ServeMux, node *tomcast.Node, locks *lock.Service) {
	s := &routes{node, locks, handler.NewLimiter(maxWaitingRequests, "requests that wait for a lock")}
	mux.Handle("GET "+infoPath, handler.Accept(handler.Inputs{Parameters: []string{"name"}}, handler.JSON(s.getInfo)))
	mux.Handle("POST "+acquirePath, s.newCommandHandler(lock.OpAcquire))
	mux.Handle("POST "+renewPath, s.newCommandHandler(lock.OpRenew))
	mux.Handle("POST "+releasePath, s.newCommandHandler(lock.OpRelease))
}

func (s *routes) getInfo(_ http.ResponseWriter, r *http.Request) (lock.Info, error) {
	// An invalid name is rejected as in a command, so that it is not reported as a free lock.
	command := lock.Command{Op: lock.OpRenew, Name: r.URL.Query().Get("name"), ID: "unused"}
	err := command.Check()
	if err != nil {
		return lock.Info{}, httpapi.BadRequestf("%v; the route is %s?name=NAME", err, infoPath)
	}
	ctx, cancel := handler.WithNodeTimeout(r.Context(), s.node)
	defer cancel()
	err = s.node.Barrier(ctx)
	if err != nil {
		return lock.Info{}, err
	}
	return s.locks.Info(command.Name), nil
}

func (s *routes) newCommandHandler(op lock.Op) http.Handler {
	return handler.Accept(handler.Inputs{Body: true}, handler.JSON(func(w http.ResponseWriter, r *http.Request) (leaseResponse, error) {
		var body leaseRequest
		err := handler.ReadJSON(w, r, &body)
		if err != nil {
			return leaseResponse{}, err
		}
		call, err := parseCall(op, body)
		if err != nil {
			return leaseResponse{}, err
		}
		return s.executeCall(r.Context(), call)
	}))
}

// leaseCall is a validated request.
type leaseCall struct {
	lock.Command
	wait time.Duration
	// generatedID means that the caller learns the ID only from a successful response.
	generatedID bool
}

func parseCall(op lock.Op, body leaseRequest) (leaseCall, error) {
	call := leaseCall{
		Op: op, Name: body.Name, ID: body.ID, Owner: body.Owner, TTL: time.Duration(body.TTL),
		wait: time.Duration(body.Wait), generatedID: op == lock.OpAcquire && body.ID == "",
	}
	if call.generatedID {
		call.ID = rand.Text()
	}
	if op == lock.OpAcquire && call.wait == 0 {
		call.Op = lock.OpTry
	}
	err := call.Check()
	switch {
	case err != nil:
		return call, httpapi.BadRequestf("%v", err)
	case op != lock.OpAcquire && call.Owner != "":
		return call, httpapi.BadRequestf(`field "owner" is given: only an acquire takes it`)
	case op == lock.OpRelease && call.wait != 0:
		return call, httpapi.BadRequestf(`field "wait" is given: a release does not wait`)
	case call.wait > maxWait, call.TTL != 0 && call.wait > call.TTL/2:
		return call, httpapi.BadRequestf("wait is %v: expected at most half the TTL and at most %v, since the TTL runs meanwhile; to wait longer, give an id and renew", call.wait, maxWait)
	}
	return call, nil
}

func (s *routes) executeCall(requestCtx context.Context, call leaseCall) (leaseResponse, error) {
	if call.wait > 0 {
		err := s.waitLimiter.TryAcquire(1)
		if err != nil {
			return leaseResponse{}, err
		}
		defer s.waitLimiter.Release(1)
	}
	ctx, cancel := handler.WithNodeTimeout(requestCtx, s.node)
	defer cancel()
	status, err := s.locks.Ask(ctx, call.Command, call.wait)
	// No client could renew or release a lease whose generated ID is not delivered.
	abandoned := call.generatedID && (err != nil || status.Waiting || requestCtx.Err() != nil)
	if abandoned {
		s.locks.Abandon(call.Name, call.ID)
	}
	switch {
	case err != nil:
		return leaseResponse{}, convertServiceError(err)
	case call.Op == lock.OpRelease:
		return leaseResponse{}, nil
	case abandoned, call.Op == lock.OpTry && status == lock.Status{}:
		return leaseResponse{}, s.newBusyError(call.Name)
	case status.Waiting:
		return leaseResponse{}, newDeliveredError(http.StatusConflict, codeWaiting, "the lease is in the wait queue: renew it to keep its position")
	case status.Token == 0:
		return leaseResponse{}, newDeliveredError(http.StatusGone, codeGone, "the lease has expired, was released, or never existed")
	}
	return leaseResponse{ID: call.ID, Token: status.Token}, nil
}

func (s *routes) newBusyError(name string) *httpapi.Error {
	if s.locks.Info(name).Recovering {
		return newDeliveredError(http.StatusConflict, codeBusy, "the group was recovered, and grants nothing until the old leases have expired")
	}
	return newDeliveredError(http.StatusConflict, codeBusy, lock.ErrBusy.Error())
}

func newDeliveredError(status int, code httpapi.Code, message string) *httpapi.Error {
	return &httpapi.Error{Status: status, Code: code, Message: message, Outcome: httpapi.Delivered}
}

// convertServiceError keeps status 503 for an unknown outcome, unlike an unkeyed message.
// A retry is safe: a command with the caller's ID is idempotent, and a lease with a
// generated ID has been abandoned.
func convertServiceError(err error) *httpapi.Error {
	if errors.Is(err, lock.ErrFull) {
		return httpapi.Errorf(http.StatusTooManyRequests, codeFull, "%v", err)
	}
	apiError := handler.ToAPIError(err)
	if errors.Is(err, lock.ErrClosed) {
		apiError.Code = httpapi.Stopping
	}
	if !errors.Is(err, tomcast.ErrNotSent) {
		apiError.Outcome = httpapi.Unknown // the wait can fail after the command was applied
	}
	return apiError
}
