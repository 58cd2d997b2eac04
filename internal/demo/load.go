package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
)

const (
	clientsPerSite = 2
	// thinkTime is the delay between a client's requests. It keeps the CPU load low.
	thinkTime = 2 * time.Millisecond
	// attemptTimeout is shorter than the failure detection timeout, so that during a
	// freeze some transfers are in flight at two sites.
	attemptTimeout = 300 * time.Millisecond
)

// transferLoad is a set of clients that transfer money and track the expected balances.
type transferLoad struct {
	group    *procs.Group
	clients  sync.WaitGroup
	stopping atomic.Bool
	progress chan struct{}

	mu                           sync.Mutex
	confirmedCount, retriedCount int
	balances                     []bank.Money
}

func startTransferLoad(ctx context.Context, group *procs.Group) *transferLoad {
	l := &transferLoad{group: group, progress: make(chan struct{}, 1), balances: slices.Repeat([]bank.Money{InitialBalance}, len(AccountNames))}
	for client, firstSite := range slices.Repeat(group.IDs(), clientsPerSite) {
		l.clients.Go(func() {
			for n := 0; !l.stopping.Load() && ctx.Err() == nil; n++ {
				l.transfer(ctx, firstSite, fmt.Sprint(client, "/", n))
				time.Sleep(thinkTime)
			}
		})
	}
	return l
}

// transfer tries one transfer at each site in turn, until one confirms it.
func (l *transferLoad) transfer(ctx context.Context, site clock.ProcessID, key string) {
	pair := rand.Perm(len(AccountNames))
	from, to := pair[0], pair[1]
	request := KeyedCommand{key, bank.Transfer(AccountNames[from], AccountNames[to], 1+rand.N(bank.Dollar))}
	for attempt := 0; ctx.Err() == nil; attempt++ {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout)
		result, err := procs.Call[bank.Result](attemptCtx, l.group, site, "SubmitOnce", request)
		cancel()
		if err == nil {
			l.recordConfirmation(from, to, result.Amount, attempt > 0)
			return
		}
		site = site%clock.ProcessID(len(SiteNames)) + 1
		time.Sleep(thinkTime)
	}
}

func (l *transferLoad) recordConfirmation(from, to int, amount bank.Money, wasRetried bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.balances[from] -= amount
	l.balances[to] += amount
	l.confirmedCount++
	if wasRetried {
		l.retriedCount++
	}
	select {
	case l.progress <- struct{}{}:
	default:
	}
}

// waitForTransfers waits until at least n more transfers have been confirmed.
func (l *transferLoad) waitForTransfers(ctx context.Context, n int) error {
	for range n + 1 { // the first signal may predate this call
		select {
		case <-l.progress:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// stop waits for each client's last transfer to be confirmed, so that no outcome is unknown.
func (l *transferLoad) stop() {
	l.stopping.Store(true)
	l.clients.Wait()
}

// verifyStates compares the sites' states with each other and with the confirmed transfers.
func (l *transferLoad) verifyStates(states []SiteState) error {
	if !allChecksumsEqual(states) {
		return ErrDisagree
	}
	actual := states[0]
	if actual.Applied != l.confirmedCount || !slices.Equal(actual.Balances, l.balances) {
		return fmt.Errorf("%w with their clients: %d transfers were confirmed, which leave %v, and %d were applied, which left %v",
			ErrDisagree, l.confirmedCount, l.balances, actual.Applied, actual.Balances)
	}
	return nil
}
