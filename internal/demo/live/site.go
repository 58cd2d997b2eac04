package live

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast"
)

// Rule is how the sites order commands.
type Rule string

// The rules.
const (
	// RuleDefault is the library's default: post-dated acks, and the default timeout.
	RuleDefault Rule = "default"
	// RuleHeld is the lecture's three conditions.
	RuleHeld Rule = "held"
	// RuleUnordered applies each command as it arrives.
	RuleUnordered Rule = "unordered"
)

// reportInterval is the longest that a site waits before it reports. A delivery ends the wait.
const reportInterval = 100 * time.Millisecond

// siteSettings is what a site is started with.
type siteSettings struct {
	Rule     Rule
	Accounts []Account
}

// Report is what a site says about itself.
type Report struct {
	Contents
	// Role is empty while ordering is off.
	Role tomcast.Role `json:"role"`
	// Waiting says why the node is not ready, and Excluded why it is a follower.
	Waiting  string            `json:"waiting"`
	Excluded string            `json:"excluded"`
	Members  []clock.ProcessID `json:"members"`
	Clock    clock.Time        `json:"clock"`
	// QueueLength counts the hold-back queue, whose first updates are in Queue.
	QueueLength int            `json:"queueLength"`
	Queue       []QueuedUpdate `json:"queue"`
	// Acks holds the latest decisions under [RuleHeld], oldest first.
	Acks []AckDecision `json:"-"`
}

// Outcome is the reply to a command.
type Outcome struct {
	Result bank.Result
	// Contents includes the command's effect.
	Contents Contents
}

// ServeSite runs the process of one site. It returns when the parent process has exited.
func ServeSite() error {
	return procs.Serve(func(ctx context.Context, cfg tomcast.Config, encodedSettings string) (io.Closer, error) {
		var settings siteSettings
		err := json.Unmarshal([]byte(encodedSettings), &settings)
		if err != nil {
			return nil, err
		}
		if settings.Rule == RuleUnordered {
			return openUnordered(ctx, cfg, settings)
		}
		return openOrdered(ctx, cfg, settings)
	})
}

// changeSignal wakes one waiter. Notifications without a waiter are merged.
type changeSignal chan struct{}

func newChangeSignal() changeSignal { return make(changeSignal, 1) }

func (s changeSignal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns at a notification, or after timeout.
func (s changeSignal) wait(timeout time.Duration) {
	select {
	case <-s:
	case <-time.After(timeout):
	}
}
