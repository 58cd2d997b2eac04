// Package live is `tomcast demo --web`: the bank's three processes on one page, with
// controls that use them and break them.
//
// A node's rule and timeout are fixed while it runs. To change the rule, a session starts
// three new processes with the current balances, and stops the old ones.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo"
)

// The kinds of a request's failure.
var (
	ErrInvalid        = errors.New("invalid request")
	ErrUnavailable    = errors.New("not done")
	ErrOutcomeUnknown = errors.New("the command may yet be applied")
)

var errBusy = fmt.Errorf("%w: wait until the race or the restart has finished", ErrUnavailable)

const (
	defaultRaceDelay = 2 * time.Second
	// commandTimeout is how long a request waits for a site's reply.
	commandTimeout = 5 * time.Second
)

// Options configures a [Session].
type Options struct {
	// SiteArgs makes this program call [ServeSite].
	SiteArgs []string
	// RaceDelay is how long each message of a race takes. The default is 2 s.
	RaceDelay time.Duration
}

// Session owns the sites' processes. Its methods are safe for concurrent use.
type Session struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc

	// controlMu serializes everything that starts, stops or signals a process.
	controlMu sync.Mutex
	// commands counts the requests that wait for a site. None starts while busy is set.
	commands sync.WaitGroup

	mu sync.Mutex
	// cluster is replaced only under both controlMu and mu.
	cluster  *cluster
	busy     bool
	isRacing bool
	// finishedRace is the last race, until the next request.
	finishedRace *Race
	changed      chan struct{} // closed and replaced at each change
}

// Start starts the sites under [RuleDefault]. They run until Close.
func Start(ctx context.Context, options Options) (*Session, error) {
	options.RaceDelay = cmp.Or(options.RaceDelay, defaultRaceDelay)
	s := &Session{options: options, changed: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(ctx)
	err := s.replaceCluster(RuleDefault, listInitialAccounts())
	if err != nil {
		s.cancel()
		return nil, err
	}
	return s, nil
}

func listInitialAccounts() (accounts []Account) {
	for _, name := range demo.AccountNames {
		accounts = append(accounts, Account{name, demo.InitialBalance})
	}
	return accounts
}

// Close kills the sites and removes their files.
func (s *Session) Close() error {
	s.cancel()
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	return s.cluster.close()
}

// GetState returns the current state, and a channel that is closed when it may have changed.
func (s *Session) GetState() (State, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{
		Rule: s.cluster.rule, Busy: s.busy, Race: s.finishedRace, Sites: s.cluster.describeSites(),
		SampleMillis: sampleInterval.Milliseconds(), MaxSamples: maxSamples, SlowMillis: slowDelay.Milliseconds(),
	}
	if s.isRacing {
		state.Race = describeRace(state.Sites)
	}
	return state, s.changed
}

// updateState calls update under the lock, and then wakes the pages.
func (s *Session) updateState(update func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	update()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Submit has a site apply a command, and waits up to commandTimeout for the result.
func (s *Session) Submit(ctx context.Context, site clock.ProcessID, command bank.Command) (bank.Result, error) {
	err := errors.Join(validateSite(site), command.Check())
	if err != nil {
		return bank.Result{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	cluster, err := s.beginCommand()
	if err != nil {
		return bank.Result{}, err
	}
	defer s.commands.Done()
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return cluster.submitCommand(ctx, site, command)
}

func (s *Session) beginCommand() (*cluster, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy {
		return nil, errBusy
	}
	s.finishedRace = nil
	s.commands.Add(1)
	return s.cluster, nil
}

func validateSite(site clock.ProcessID) error {
	if site < 1 || site > siteCount {
		return fmt.Errorf("site is %d: expected 1 to %d", site, siteCount)
	}
	return nil
}

// SetFault replaces a site's fault. After a race with held acks, it first returns to [RuleDefault].
func (s *Session) SetFault(site clock.ProcessID, fault Fault) error {
	err := validateSite(site)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if !slices.Contains(allFaults, fault) {
		return fmt.Errorf("%w: fault is %.20q: expected one of %v", ErrInvalid, fault, allFaults)
	}
	return s.runControl(func() error {
		switch s.cluster.rule {
		case RuleUnordered:
			return fmt.Errorf("%w: turn ordering on first, since without it a site cannot catch up", ErrUnavailable)
		case RuleHeld:
			err := s.runWhileBusy(s.restoreDefaultRule)
			if err != nil {
				return err
			}
		}
		return s.cluster.setFault(site, fault)
	})
}

// RunRace resets the first account, and races the lecture's two updates on it: with held
// acks if isOrdered, and otherwise with ordering off. It returns when both are delivered.
func (s *Session) RunRace(isOrdered bool) error {
	rule := RuleUnordered
	if isOrdered {
		rule = RuleHeld
	}
	return s.runExclusively(func() error {
		accounts := s.cluster.copyAccounts()
		index := slices.IndexFunc(accounts, func(account Account) bool { return account.Name == demo.AccountNames[0] })
		accounts[index].Balance = demo.InitialBalance
		err := s.replaceCluster(rule, accounts)
		if err != nil {
			return err
		}
		s.updateState(func() { s.isRacing = true })
		err = s.cluster.runRace(s.options.RaceDelay)
		s.updateState(func() {
			s.isRacing = false
			if err == nil {
				s.finishedRace = describeRace(s.cluster.describeSites())
			}
		})
		if isOrdered {
			s.cluster.startProbes()
		}
		return err
	})
}

// EnableOrdering returns to [RuleDefault], with the balances of the site that is furthest ahead.
func (s *Session) EnableOrdering() error { return s.runExclusively(s.restoreDefaultRule) }

// Reset returns to the state in which the session started.
func (s *Session) Reset() error {
	return s.runExclusively(func() error { return s.replaceCluster(RuleDefault, listInitialAccounts()) })
}

func (s *Session) restoreDefaultRule() error {
	return s.replaceCluster(RuleDefault, s.cluster.copyAccounts())
}

func (s *Session) runExclusively(control func() error) error {
	return s.runControl(func() error { return s.runWhileBusy(control) })
}

// runControl runs control under controlMu. It refuses to queue behind a race or a restart.
func (s *Session) runControl(control func() error) error {
	s.mu.Lock()
	busy := s.busy
	s.mu.Unlock()
	if busy {
		return errBusy
	}
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	if s.ctx.Err() != nil {
		return fmt.Errorf("%w: the demo is stopping", ErrUnavailable)
	}
	return control()
}

// runWhileBusy refuses new commands, waits for the current ones, and runs control. So the
// balances that control copies include every command that was confirmed.
func (s *Session) runWhileBusy(control func() error) error {
	s.updateState(func() {
		s.busy = true
		s.finishedRace = nil
	})
	defer s.updateState(func() { s.busy = false })
	s.commands.Wait()
	return control()
}

// replaceCluster keeps the current sites if the new ones fail to start.
func (s *Session) replaceCluster(rule Rule, accounts []Account) error {
	next, err := startCluster(s.ctx, s.options.SiteArgs, siteSettings{rule, accounts}, func() { s.updateState(func() {}) })
	if err != nil {
		return err
	}
	if rule == RuleDefault {
		next.startProbes()
	}
	previous := s.cluster
	s.updateState(func() { s.cluster = next })
	if previous == nil {
		return nil
	}
	return previous.close()
}
