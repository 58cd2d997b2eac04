package handler

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	readinessPollInterval = 500 * time.Millisecond
	noViewTimeout         = 3 * readinessPollInterval
	nodeCallTimeout       = 30 * time.Second
)

// WithNodeTimeout returns a context for a call to the node. It outlasts a view
// change and a slow disk, but ends soon if the node stays outside a view, so that
// the client can try another.
func WithNodeTimeout(parent context.Context, node *tomcast.Node) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	// Nearly every call returns before this fires, and so costs no goroutine.
	timer := time.AfterFunc(readinessPollInterval, func() {
		waitForNodeTimeout(ctx, node)
		cancel()
	})
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

func waitForNodeTimeout(ctx context.Context, node *tomcast.Node) {
	var withoutView time.Duration
	for elapsed := readinessPollInterval; elapsed < nodeCallTimeout; elapsed += readinessPollInterval {
		withoutView += readinessPollInterval
		if node.Ready() {
			withoutView = 0
		}
		if withoutView >= noViewTimeout {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(readinessPollInterval):
		}
	}
}

// Limiter bounds the total cost of the requests in progress, in requests or in
// bytes. It never waits. It is safe for concurrent use.
type Limiter struct {
	limit int64
	unit  string
	used  atomic.Int64
}

// NewLimiter returns a Limiter whose error names limit and unit, such as "streams".
func NewLimiter(limit int64, unit string) *Limiter { return &Limiter{limit: limit, unit: unit} }

// TryAcquire reserves cost until [Limiter.Release], or returns an error with the code busy.
func (l *Limiter) TryAcquire(cost int64) error {
	for {
		used := l.used.Load()
		if used+cost > l.limit {
			return httpapi.Errorf(http.StatusServiceUnavailable, httpapi.Busy, "this node is at its limit of %d %s", l.limit, l.unit)
		}
		if l.used.CompareAndSwap(used, used+cost) {
			return nil
		}
	}
}

// Release returns what TryAcquire reserved.
func (l *Limiter) Release(cost int64) { l.used.Add(-cost) }

// Limit runs next at a cost of 1.
func (l *Limiter) Limit(next http.Handler) http.Handler {
	return Func(func(w http.ResponseWriter, r *http.Request) error {
		err := l.TryAcquire(1)
		if err != nil {
			return err
		}
		defer l.Release(1)
		next.ServeHTTP(w, r)
		return nil
	})
}
