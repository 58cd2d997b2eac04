package demo

import (
	"context"
	"errors"
	"sync"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast"
)

// unorderedSite is the bank without tomcast. It applies its own commands at once,
// sends them to the others, and applies theirs as they arrive. Its exported
// methods are those of orderedSite.
type unorderedSite struct {
	ctx   context.Context
	links *procs.DirectLinks[bank.Command]

	mu      sync.Mutex
	bank    *bank.Bank
	applied int
}

func openUnordered(ctx context.Context, cfg tomcast.Config) (_ *unorderedSite, err error) {
	s := &unorderedSite{ctx: ctx, bank: newBank()}
	s.links, err = procs.OpenDirectLinks(ctx, cfg, s.applyCommand)
	return s, err
}

func (s *unorderedSite) applyCommand(command bank.Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bank.Apply(command)
	s.applied++
}

func (s *unorderedSite) WaitReady(procs.None, *procs.None) error { return nil }

func (s *unorderedSite) Issue(command bank.Command, _ *clock.Timestamp) error {
	s.applyCommand(command)
	s.links.Broadcast(command)
	return nil
}

func (s *unorderedSite) SendMixedCommands(commandCount int, _ *procs.None) (err error) {
	for range commandCount {
		err = errors.Join(err, s.Issue(newRandomCommand(), nil))
	}
	return err
}

func (s *unorderedSite) GetState(commandCount int, state *SiteState) error {
	return procs.WaitUntil(s.ctx, func() (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		state.Applied = s.applied
		if s.applied < commandCount {
			return false, s.links.Err()
		}
		state.copyFrom(s.bank)
		return true, nil
	})
}

func (s *unorderedSite) Close() error { return s.links.Close() }
