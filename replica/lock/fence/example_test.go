package fence_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/fence"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// account is a [fence.Resource] in memory. For an SQL row, use [fence.Column].
type account struct {
	mu      sync.Mutex
	stamp   uint64
	balance int
}

func (a *account) Read(_ context.Context, token uint64) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if token < a.stamp {
		return 0, lock.ErrFenced
	}
	a.stamp = token
	return a.balance, nil
}

func (a *account) Write(_ context.Context, token uint64, balance int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if token != a.stamp {
		return lock.ErrFenced
	}
	a.balance = balance
	return nil
}

func ExampleUpdate() {
	locks, err := lock.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	ctx := context.Background()
	alice := &account{balance: 100}

	err = fence.Update(ctx, locks.Client, "alice", time.Minute, alice, func(_ context.Context, balance int) (int, error) {
		return balance - 40, nil
	})
	fmt.Println("balance:", alice.balance, "error:", err)

	err = fence.Update(ctx, locks.Client, "alice", time.Minute, alice, func(ctx context.Context, balance int) (int, error) {
		// Suppose that this holder is paused here, and that the next holder reads.
		_, err := alice.Read(ctx, locks.Info("alice").Token+1)
		return balance - 40, err
	})
	fmt.Println("balance:", alice.balance, "fenced:", errors.Is(err, lock.ErrFenced))
	// Output:
	// balance: 60 error: <nil>
	// balance: 60 fenced: true
}
