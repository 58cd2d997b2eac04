package adminapi

import (
	"net/http"
	"sync"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
	"github.com/tomcast/tomcast/tomcast"
)

// probeTimeout is how long the protocol loop may take to report its status.
const probeTimeout = 2 * time.Second

// ProbeTarget is the part of a [tomcast.Node] that the probes use.
type ProbeTarget interface {
	// Status does not return while the protocol loop is blocked.
	Status() tomcast.Status
	Err() error
}

// Probes serves /healthz and /readyz. They need no token, so their errors give no details.
type Probes struct {
	node ProbeTarget

	mu sync.Mutex
	// pending is the only outstanding call of Status. Concurrent requests share
	// it, so a blocked node accumulates no goroutines.
	pending *statusCall
}

type statusCall struct {
	deadline time.Time
	done     chan struct{}
	status   tomcast.Status // set before done is closed
}

// NewProbes returns the probes of a node. They may be mounted on several muxes.
func NewProbes(node ProbeTarget) *Probes { return &Probes{node: node} }

// Mount adds the two routes.
func (p *Probes) Mount(mux *http.ServeMux) {
	mux.Handle("GET /healthz", handler.RejectBrowserRequests(handler.Accept(handler.Inputs{}, handler.JSON(p.checkHealth))))
	mux.Handle("GET /readyz", handler.RejectBrowserRequests(handler.Accept(handler.Inputs{}, handler.JSON(p.checkReadiness))))
}

func (p *Probes) checkHealth(http.ResponseWriter, *http.Request) (okResponse, error) {
	if p.node.Err() != nil {
		return okResponse{}, httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Stopping, "the node has stopped")
	}
	_, err := p.getStatus()
	return okResponse{true}, err
}

func (p *Probes) checkReadiness(http.ResponseWriter, *http.Request) (okResponse, error) {
	status, err := p.getStatus()
	switch {
	case err != nil:
		return okResponse{}, err
	case status.Observer:
		return okResponse{}, tomcast.ErrObserver
	case !status.Ready:
		return okResponse{}, tomcast.ErrNoView
	}
	return okResponse{true}, nil
}

func (p *Probes) getStatus() (tomcast.Status, error) {
	call := p.startOrJoinCall()
	select {
	case <-call.done:
		return call.status, nil
	case <-time.After(time.Until(call.deadline)):
		return tomcast.Status{}, httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Stalled, "the protocol loop has not responded for %v", probeTimeout)
	}
}

func (p *Probes) startOrJoinCall() *statusCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending == nil {
		p.pending = &statusCall{deadline: time.Now().Add(probeTimeout), done: make(chan struct{})}
		go p.runCall(p.pending)
	}
	return p.pending
}

func (p *Probes) runCall(call *statusCall) {
	call.status = p.node.Status()
	p.mu.Lock()
	p.pending = nil
	p.mu.Unlock()
	close(call.done)
}
