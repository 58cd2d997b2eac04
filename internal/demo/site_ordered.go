package demo

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/order"
)

// maxTracedUpdates bounds the acks that a site retains.
const maxTracedUpdates = 16

// orderedSite is a replica of the bank. Its exported methods are RPCs for the parent process.
type orderedSite struct {
	ctx     context.Context
	replica *bank.Replica
	issued  chan clock.Timestamp

	mu           sync.Mutex
	acks         map[clock.Timestamp][]order.Condition
	progress     Progress
	lastDelivery time.Time
}

// Progress is what a site has seen since it was last asked.
type Progress struct {
	// Views starts with the one that was current then.
	Views []tomcast.View
	// MaxDeliveryGap is the longest time between two deliveries.
	MaxDeliveryGap time.Duration
}

// KeyedCommand is a command with an idempotency key.
type KeyedCommand struct {
	Key     string
	Command bank.Command
}

func openOrdered(ctx context.Context, cfg tomcast.Config, mode Mode) (_ *orderedSite, err error) {
	s := &orderedSite{ctx: ctx, issued: make(chan clock.Timestamp, 1), acks: map[clock.Timestamp][]order.Condition{}}
	if mode == Chaos {
		cfg.Deliver = s.recordDelivery
		cfg.OnView = s.recordView
		cfg.SnapshotBytes = 64 << 10 // so that the wiped site needs a snapshot
	} else {
		cfg.HeldAcks = true
		cfg.Timeout = 10 * time.Second // paused links must not be detected as failures
		cfg.Trace = func(update clock.Timestamp, condition order.Condition) { s.recordAck(cfg.ID, update, condition) }
	}
	s.replica, err = replica.Open(cfg, newBank())
	return s, err
}

func (s *orderedSite) recordAck(self clock.ProcessID, update clock.Timestamp, condition order.Condition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.acks) < maxTracedUpdates {
		s.acks[update] = append(s.acks[update], condition)
	}
	if update.Process == self && len(s.issued) == 0 {
		s.issued <- update
	}
}

func (s *orderedSite) recordDelivery(tomcast.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !s.lastDelivery.IsZero() {
		s.progress.MaxDeliveryGap = max(s.progress.MaxDeliveryGap, now.Sub(s.lastDelivery))
	}
	s.lastDelivery = now
}

func (s *orderedSite) recordView(v tomcast.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Views = append(s.progress.Views, v)
}

// TakeProgress returns the progress since the previous call.
func (s *orderedSite) TakeProgress(_ procs.None, p *Progress) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*p = s.progress
	s.progress = Progress{Views: slices.Clone(p.Views[max(0, len(p.Views)-1):])}
	return nil
}

func (s *orderedSite) WaitReady(procs.None, *procs.None) error {
	return s.replica.Node().WaitReady(s.ctx)
}

func (s *orderedSite) WaitMembers(members []clock.ProcessID, _ *procs.None) error {
	node := s.replica.Node()
	return procs.WaitUntil(s.ctx, func() (bool, error) { return slices.Equal(node.Status().View.Members, members), node.Err() })
}

// Issue sends the site's first command, and returns once it has a timestamp.
func (s *orderedSite) Issue(command bank.Command, timestamp *clock.Timestamp) error {
	if _, err := s.replica.Send(s.ctx, command); err != nil {
		return err
	}
	select {
	case *timestamp = <-s.issued:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// SendMixedCommands sends random commands, ten at a time so that they interleave with
// the other sites'.
func (s *orderedSite) SendMixedCommands(commandCount int, _ *procs.None) error {
	for i := 1; i <= commandCount; i++ {
		pending, err := s.replica.Send(s.ctx, newRandomCommand())
		if err == nil && i%10 == 0 {
			_, err = pending.Wait(s.ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *orderedSite) SubmitOnce(k KeyedCommand, result *bank.Result) (err error) {
	*result, err = s.replica.SubmitOnce(s.ctx, tomcast.Key{Name: k.Key}, k.Command)
	return err
}

// GetState waits until the site has applied a number of commands.
func (s *orderedSite) GetState(commandCount int, state *SiteState) error {
	node := s.replica.Node()
	if err := procs.WaitUntil(s.ctx, func() (bool, error) { return node.Status().Applied >= uint64(commandCount), node.Err() }); err != nil {
		return err
	}
	if err := s.replica.Read(s.ctx, state.copyFrom); err != nil {
		return err
	}
	state.Applied = int(node.Status().Applied)
	s.mu.Lock()
	defer s.mu.Unlock()
	state.Acks = maps.Clone(s.acks)
	return nil
}

func (s *orderedSite) Close() error { return s.replica.Close() }
