package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// newSingleNodeConfig describes a group of one node, so that an example is self-contained.
func newSingleNodeConfig() tomcast.Config {
	return tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()}
}

func ExampleClient_Do() {
	locks, err := lock.Open(newSingleNodeConfig())
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Do(context.Background(), "nightly-report", time.Minute, func(ctx context.Context, guard lock.Guard) error {
		fmt.Println("holding", guard.Name)
		return ctx.Err() // ctx ends if the lease is lost
	})
	fmt.Println(err)
	// Output:
	// holding nightly-report
	// <nil>
}

func ExampleClient_TryAcquire() {
	locks, err := lock.Open(newSingleNodeConfig())
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	ctx := context.Background()

	lease, err := locks.TryAcquire(ctx, "backup", time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	_, err = locks.TryAcquire(ctx, "backup", time.Minute)
	fmt.Println("busy:", errors.Is(err, lock.ErrBusy))
	fmt.Println("release:", lease.Release(ctx))
	// Output:
	// busy: true
	// release: <nil>
}

// Every candidate runs this loop. The holder of the lock is the leader, and its
// token is its term.
func Example_leaderElection() {
	locks, err := lock.Open(newSingleNodeConfig())
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	lead := func(ctx context.Context, term lock.Guard) error {
		fmt.Println("leading:", term.Token == locks.Info("leader").Token)
		stop() // a real leader works until ctx ends
		return nil
	}

	for ctx.Err() == nil {
		err := locks.Do(ctx, "leader", time.Minute, lead)
		if err != nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
	// Output: leading: true
}

// Document may be changed only by the holder of its lock.
type Document struct {
	Text  string
	Locks lock.Table
}

type Edit struct {
	Lock  *lock.Command
	Guard lock.Guard
	Text  string
}

func (d *Document) LockTable() *lock.Table        { return &d.Locks }
func (*Document) LockCommand(c lock.Command) Edit { return Edit{Lock: &c} }

func (d *Document) Apply(e Edit) (accepted bool) {
	switch {
	case e.Lock != nil:
		d.Locks.Apply(*e.Lock)
	case e.Guard.Name == "document" && d.Locks.Check(e.Guard) == nil:
		d.Text = e.Text
		return true
	}
	return false
}

func ExampleOpenReplica() {
	r, err := lock.OpenReplica(newSingleNodeConfig(), new(Document))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	ctx := context.Background()

	lease, err := r.Locks.Acquire(ctx, "document", time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Submit(ctx, Edit{Guard: lease.Guard(), Text: "in time"}))
	fmt.Println(lease.Release(ctx))
	fmt.Println(r.Submit(ctx, Edit{Guard: lease.Guard(), Text: "too late"}))
	// Output:
	// true <nil>
	// <nil>
	// false <nil>
}
