package replica_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Seats holds each seat for a limited time.
type Seats struct{ Holds replica.Timers[string] }

type Hold struct {
	Seat     string
	Duration time.Duration
}

var (
	ErrHeld = errors.New("the seat is held")

	seatCommands replica.CommandSet[Seats]
	HoldSeat     = seatCommands.Define("hold", (*Seats).holdSeat)
	RenewHold    = seatCommands.Define("renew", (*Seats).renewHold)
)

func (s *Seats) holdSeat(info replica.CommandInfo, hold Hold) (heldCount int, err error) {
	_, isHeld := s.Holds.Get(hold.Seat)
	if isHeld {
		return s.Holds.Len(), fmt.Errorf("%s: %w", hold.Seat, ErrHeld)
	}
	s.Holds.Set(hold.Seat, info.GroupTime.Add(hold.Duration))
	return s.Holds.Len(), nil
}

func (s *Seats) renewHold(info replica.CommandInfo, hold Hold) (deadline time.Time, err error) {
	deadline = info.GroupTime.Add(hold.Duration)
	s.Holds.Set(hold.Seat, deadline)
	return deadline, nil
}

func (s *Seats) NextDeadline() time.Time { return s.Holds.NextDeadline() }

func (s *Seats) OnTimer(now time.Time) {
	for range s.Holds.Expire(now) {
	}
}

func ExampleCommandSet() {
	ctx := context.Background()
	config := tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()}
	service, err := seatCommands.Open(config, new(Seats))
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()

	fmt.Println(service.Submit(ctx, HoldSeat, Hold{"7A", time.Hour}))
	_, err = service.Submit(ctx, HoldSeat, Hold{"7A", time.Hour})
	fmt.Println(err, errors.Is(err, ErrHeld))

	_, err = service.Submit(ctx, RenewHold, Hold{"7A", time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("released:", service.WaitUntil(ctx, func(s *Seats) bool { return s.Holds.Len() == 0 }) == nil)

	for event, err := range service.Feed(ctx, 0) {
		hold, isHold := HoldSeat.Match(event)
		if err != nil || !isHold {
			break
		}
		fmt.Println(event.Index, hold.Seat, "refused:", event.Refused)
	}
	// Output:
	// 1 <nil>
	// 7A: the seat is held true
	// released: true
	// 1 7A refused: false
	// 2 7A refused: true
}
