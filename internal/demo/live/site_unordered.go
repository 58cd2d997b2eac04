package live

import (
	"context"
	"sync"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast"
)

// unorderedSite applies its own commands at once, and the others' as they arrive. Its
// exported methods are those of orderedSite.
type unorderedSite struct {
	id      clock.ProcessID
	links   *procs.DirectLinks[directMessage]
	changed changeSignal

	mu     sync.Mutex
	ledger *ledger
}

type directMessage struct {
	Sender  clock.ProcessID
	Command bank.Command
}

func openUnordered(ctx context.Context, cfg tomcast.Config, settings siteSettings) (_ *unorderedSite, err error) {
	s := &unorderedSite{id: cfg.ID, changed: newChangeSignal(), ledger: newLedger(settings.Accounts)}
	s.links, err = procs.OpenDirectLinks(ctx, cfg, func(message directMessage) { s.applyMessage(message) })
	return s, err
}

func (s *unorderedSite) applyMessage(message directMessage) Outcome {
	defer s.changed.notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.BeforeApply(tomcast.Message{Sender: message.Sender})
	result := s.ledger.Apply(message.Command)
	return Outcome{result, s.ledger.copyContents()}
}

func (s *unorderedSite) WaitReady(procs.None, *procs.None) error { return nil }

func (s *unorderedSite) Submit(command bank.Command, outcome *Outcome) error {
	message := directMessage{s.id, command}
	*outcome = s.applyMessage(message)
	s.links.Broadcast(message)
	return nil
}

func (s *unorderedSite) Issue(command bank.Command, _ *procs.None) error {
	return s.Submit(command, new(Outcome))
}

func (s *unorderedSite) WaitReport(_ procs.None, report *Report) error {
	s.changed.wait(reportInterval)
	s.mu.Lock()
	defer s.mu.Unlock()
	report.Contents = s.ledger.copyContents()
	return nil
}

func (s *unorderedSite) Close() error { return s.links.Close() }
