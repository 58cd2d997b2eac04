package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/demo"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast/order"
)

// Verdict says how a race ended.
type Verdict string

// The verdicts. A race in progress has none.
const (
	VerdictAgree    Verdict = "agree"
	VerdictDisagree Verdict = "disagree"
)

// Race describes the race of the two updates, from what the sites have reported.
type Race struct {
	// Steps says what has happened so far. With a verdict, the last step is the result.
	Steps   []string `json:"steps"`
	Verdict Verdict  `json:"verdict"`
	// Acks says by which conditions each site has acknowledged the two updates.
	Acks map[clock.ProcessID]string `json:"acks"`
}

// runRace issues the two updates concurrently, over links that take delay, and returns
// when every site has reported both.
func (c *cluster) runRace(delay time.Duration) error {
	ctx, cancel := context.WithTimeout(c.ctx, controlTimeout)
	defer cancel()
	// The links are paused until both updates have timestamps, however loaded the machine is.
	err := c.configureNetworks(ctx, delay, true)
	for _, update := range demo.ConcurrentUpdates {
		if err == nil {
			_, err = procs.Call[procs.None](ctx, c.group, update.Site, "Issue", update.Command)
		}
	}
	err = errors.Join(err, c.configureNetworks(ctx, delay, false))
	if err == nil {
		err = procs.WaitUntil(ctx, c.isRaceFinished)
	}
	return errors.Join(err, c.configureNetworks(ctx, 0, false))
}

func (c *cluster) configureNetworks(ctx context.Context, delay time.Duration, paused bool) (err error) {
	for _, id := range c.group.IDs() {
		err = errors.Join(err, c.group.SetNetworkDelay(ctx, id, delay), c.group.SetNetworkPaused(ctx, id, paused))
	}
	return err
}

func (c *cluster) isRaceFinished() (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isFinished := true
	for _, site := range c.sites {
		if site.reportErr != nil {
			return false, site.reportErr
		}
		isFinished = isFinished && site.report.hasDeliveredRace()
	}
	return isFinished, nil
}

func (r *Report) hasDeliveredRace() bool {
	return r.DeliveryCount >= uint64(len(demo.ConcurrentUpdates))
}

// findOwnTimestamp returns the timestamp of the site's first command, or zero.
func (s *Site) findOwnTimestamp() clock.Timestamp {
	for _, delivery := range s.Recent {
		if delivery.Sender == s.ID {
			return delivery.Timestamp
		}
	}
	for _, update := range s.Queue {
		if update.IsCommand && update.Timestamp.Process == s.ID {
			return update.Timestamp
		}
	}
	return clock.Timestamp{}
}

func (s *Site) listAckConditions(update clock.Timestamp) (conditions []order.Condition) {
	for _, decision := range s.Acks {
		if decision.Update == update {
			conditions = append(conditions, decision.Condition)
		}
	}
	return conditions
}

// describeRace takes the sites in ID order.
func describeRace(sites []Site) *Race {
	var actions []string
	var timestamps []clock.Timestamp
	for _, update := range demo.ConcurrentUpdates {
		origin := &sites[update.Site-1]
		action := origin.Name + " " + update.Description
		timestamp := origin.findOwnTimestamp()
		if !timestamp.IsZero() {
			action += fmt.Sprintf(" (at %v)", timestamp)
			timestamps = append(timestamps, timestamp)
		}
		actions = append(actions, action)
	}
	slices.SortFunc(timestamps, clock.Timestamp.Compare)
	race := &Race{Acks: map[clock.ProcessID]string{}}
	race.Steps = []string{fmt.Sprintf("%s starts with %s. %s.", demo.AccountNames[0], demo.InitialBalance.Dollars(), strings.Join(actions, " while "))}
	for _, site := range sites {
		race.addAcks(&site, timestamps)
	}
	if !slices.ContainsFunc(sites, func(site Site) bool { return !site.hasDeliveredRace() }) {
		race.addResult(sites)
	}
	return race
}

func (r *Race) addAcks(site *Site, timestamps []clock.Timestamp) {
	var summaries []string
	for _, update := range timestamps {
		conditions := site.listAckConditions(update)
		if len(conditions) > 0 {
			summaries = append(summaries, fmt.Sprintf("%v: %s", update, demo.ExplainAck(conditions)))
		}
		if slices.Contains(conditions, order.Withheld) {
			r.Steps = append(r.Steps, fmt.Sprintf("%s holds its ack of %v, because an earlier update of its own is pending.", site.Name, update))
		}
		if slices.Contains(conditions, order.EarlierDelivered) {
			r.Steps = append(r.Steps, fmt.Sprintf("%s has delivered its own update, so it now acks %v: condition 3.", site.Name, update))
		}
	}
	if summaries != nil {
		r.Acks[site.ID] = "Ack of " + strings.Join(summaries, " · ")
	}
}

func (r *Race) addResult(sites []Site) {
	account := demo.AccountNames[0]
	first := sites[0].getBalance(account)
	for _, site := range sites {
		balance := site.getBalance(account)
		if balance != first {
			r.Verdict = VerdictDisagree
			r.Steps = append(r.Steps, fmt.Sprintf("The sites disagree: %s has %s in %s against %s in %s. Each applied the updates as they arrived.",
				account, first.Dollars(), sites[0].Name, balance.Dollars(), site.Name))
			return
		}
	}
	r.Verdict = VerdictAgree
	r.Steps = append(r.Steps, fmt.Sprintf("All three agree: %s has %s.", account, first.Dollars()))
}
