package live

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/order"
)

const (
	maxAckDecisions = 64
	// issueTimeout bounds the wait for a timestamp, which an earlier update of the site may postpone.
	issueTimeout = 2 * time.Second
)

// AckDecision is one decision of the ack rule.
type AckDecision struct {
	Update    clock.Timestamp
	Condition order.Condition
}

// orderedSite is a replica of the ledger. Its exported methods are RPCs for the parent process.
type orderedSite struct {
	ctx     context.Context
	rule    Rule
	replica *replica.Replica[ledger, bank.Command, bank.Result]
	changed changeSignal

	mu   sync.Mutex
	acks []AckDecision
}

func openOrdered(ctx context.Context, cfg tomcast.Config, settings siteSettings) (_ *orderedSite, err error) {
	s := &orderedSite{ctx: ctx, rule: settings.Rule, changed: newChangeSignal()}
	cfg.SnapshotBytes = 256 << 10 // bounds the log on disk
	cfg.Deliver = func(tomcast.Message) { s.changed.notify() }
	if settings.Rule == RuleHeld {
		cfg.HeldAcks = true
		cfg.Timeout = 10 * time.Second // the race's delayed links must not be detected as failures
		cfg.Trace = s.recordAck
	}
	s.replica, err = replica.Open(cfg, newLedger(settings.Accounts))
	return s, err
}

func (s *orderedSite) recordAck(update clock.Timestamp, condition order.Condition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.acks = appendBounded(s.acks, maxAckDecisions, AckDecision{update, condition})
}

// WaitReady waits until the site can send. Under [RuleHeld] it also waits until every site
// is a member, and the queue is empty, so that the race starts from a steady state.
func (s *orderedSite) WaitReady(procs.None, *procs.None) error {
	node := s.replica.Node()
	return procs.WaitUntil(s.ctx, func() (bool, error) {
		status := node.Status()
		isSteady := len(status.View.Members) == siteCount && status.HoldBack == 0
		return status.Ready && (isSteady || s.rule != RuleHeld), node.Err()
	})
}

// Submit returns once the site has applied command, however long that takes.
func (s *orderedSite) Submit(command bank.Command, outcome *Outcome) (err error) {
	outcome.Result, err = s.replica.Submit(s.ctx, command)
	if err != nil {
		return err
	}
	return s.replica.ReadStale(func(l *ledger) { outcome.Contents = l.copyContents() })
}

// Issue sends command, and returns once it has a timestamp or issueTimeout has passed.
func (s *orderedSite) Issue(command bank.Command, _ *procs.None) error {
	_, err := s.replica.Send(s.ctx, command)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(issueTimeout)
	return procs.WaitUntil(s.ctx, func() (bool, error) {
		return s.replica.Node().Status().Undelivered > 0 || time.Now().After(deadline), nil
	})
}

// WaitReport describes the site after the next delivery, or after reportInterval.
func (s *orderedSite) WaitReport(_ procs.None, report *Report) error {
	s.changed.wait(reportInterval)
	node := s.replica.Node()
	status := node.Status()
	report.Role = status.Role
	report.Members = status.View.Members
	if status.Waiting != nil {
		report.Waiting = describeWaiting(status.Waiting)
	}
	for _, other := range status.Nodes {
		if other.ID == status.ID {
			report.Excluded = other.Excluded
		}
	}

	ordering := nodeaccess.GetInternals(node).Driver.ReportOrdering(maxQueuedUpdates)
	report.Clock = ordering.Clock
	report.QueueLength = ordering.QueueLength
	for _, update := range ordering.Queue {
		described, err := describeQueuedUpdate(update)
		if err != nil {
			return err
		}
		report.Queue = append(report.Queue, described)
	}

	s.mu.Lock()
	report.Acks = slices.Clone(s.acks)
	s.mu.Unlock()
	return s.replica.ReadStale(func(l *ledger) { report.Contents = l.copyContents() })
}

func (s *orderedSite) Close() error { return s.replica.Close() }
