package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo"
	"github.com/tomcast/tomcast/internal/demo/procs"
)

const (
	siteCount = 3
	// minUpdateInterval limits the rate of a site's reports, and of a page's updates.
	minUpdateInterval = 15 * time.Millisecond
	// unresponsiveAfter is the age at which a site's last report is shown as out of date.
	unresponsiveAfter = time.Second
	// controlTimeout bounds starting the sites, injecting a fault, or a race.
	controlTimeout = 2 * time.Minute

	sampleInterval = 250 * time.Millisecond
	maxSamples     = 120
	// maxPendingCommands bounds the commands that one site has yet to answer.
	maxPendingCommands = 64
)

// cluster is one run of the three processes, under one rule.
type cluster struct {
	rule     Rule
	group    *procs.Group
	ctx      context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	onChange func()

	mu    sync.Mutex
	sites map[clock.ProcessID]*siteMonitor
	// newest is the furthest contents that any site has reported.
	newest Contents
}

// siteMonitor is what the parent knows of one site. cluster.mu guards it.
type siteMonitor struct {
	report     Report
	reportedAt time.Time
	// reportErr is why the last request for a report failed.
	reportErr    error
	fault        Fault
	pendingCount int

	// probeStart is zero unless a probe is in flight. probeLatency is the last one's,
	// or zero if it failed.
	probeStart   time.Time
	probeLatency time.Duration
	// latencyMillis has a sample for each sampleInterval, oldest first. 0 is no measurement.
	latencyMillis []float64
}

// startCluster returns when every site is ready and has reported.
func startCluster(parent context.Context, siteArgs []string, settings siteSettings, onChange func()) (*cluster, error) {
	encodedSettings, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(parent, controlTimeout)
	defer cancel()
	group, err := procs.Start(ctx, procs.Options{Args: siteArgs, Mode: string(encodedSettings), Size: siteCount, OnDisk: settings.Rule != RuleUnordered})
	if err != nil {
		return nil, err
	}
	c := &cluster{rule: settings.Rule, group: group, onChange: onChange, sites: map[clock.ProcessID]*siteMonitor{}}
	c.newest.Accounts = settings.Accounts
	c.ctx, c.cancel = context.WithCancel(parent)
	for _, id := range group.IDs() {
		c.sites[id] = &siteMonitor{fault: FaultNone}
	}
	for _, id := range group.IDs() {
		_, err = procs.Call[procs.None](ctx, group, id, "WaitReady", procs.None{})
		if err == nil {
			err = c.fetchReport(ctx, id)
		}
		if err != nil {
			return nil, errors.Join(err, c.close())
		}
		c.workers.Go(func() { c.watchSite(id) })
	}
	return c, nil
}

func (c *cluster) close() error {
	c.cancel()
	c.workers.Wait()
	return c.group.Close()
}

// updateSite calls update under the lock, and then notifies the pages.
func (c *cluster) updateSite(id clock.ProcessID, update func(*siteMonitor)) {
	defer c.onChange()
	c.mu.Lock()
	defer c.mu.Unlock()
	update(c.sites[id])
}

func (c *cluster) watchSite(id clock.ProcessID) {
	for c.ctx.Err() == nil {
		err := c.fetchReport(c.ctx, id)
		if err != nil {
			sleep(c.ctx, reportInterval) // the site may be restarted
		}
		sleep(c.ctx, minUpdateInterval)
	}
}

func (c *cluster) fetchReport(ctx context.Context, id clock.ProcessID) error {
	pid := c.group.PID(id)
	report, err := procs.Call[Report](ctx, c.group, id, "WaitReport", procs.None{})
	c.updateSite(id, func(site *siteMonitor) {
		if pid != c.group.PID(id) {
			return // the site has been restarted meanwhile
		}
		site.reportErr = err
		if err == nil && site.fault != FaultWipe {
			site.report = report
			site.reportedAt = time.Now()
			c.recordContentsLocked(report.Contents)
		}
	})
	return err
}

func (c *cluster) recordContentsLocked(contents Contents) {
	if contents.DeliveryCount > c.newest.DeliveryCount {
		c.newest = contents
	}
}

// copyAccounts returns balances that include every confirmed command, if ordering is on.
func (c *cluster) copyAccounts() []Account {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.newest.Accounts)
}

// submitCommand waits for a site's reply until ctx ends. The command may be applied later.
func (c *cluster) submitCommand(ctx context.Context, id clock.ProcessID, command bank.Command) (bank.Result, error) {
	err := c.reserveCommand(id)
	if err != nil {
		return bank.Result{}, err
	}
	var outcome Outcome
	done := make(chan error, 1)
	go func() {
		var err error
		outcome, err = procs.Call[Outcome](c.ctx, c.group, id, "Submit", command)
		c.updateSite(id, func(site *siteMonitor) {
			site.pendingCount--
			c.recordContentsLocked(outcome.Contents)
		})
		done <- err
	}()
	select {
	case err = <-done:
		if err == nil {
			return outcome.Result, nil
		}
		return bank.Result{}, fmt.Errorf("%w: %s failed before it answered: %w", ErrOutcomeUnknown, demo.SiteNames[id], err)
	case <-ctx.Done():
		return bank.Result{}, fmt.Errorf("%w: %s has not answered", ErrOutcomeUnknown, demo.SiteNames[id])
	}
}

func (c *cluster) reserveCommand(id clock.ProcessID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	site := c.sites[id]
	if site.isDown() {
		return fmt.Errorf("%w: %s is down; bring it back, or use another site", ErrUnavailable, demo.SiteNames[id])
	}
	if site.pendingCount >= maxPendingCommands {
		return fmt.Errorf("%w: %s has yet to answer %d commands", ErrUnavailable, demo.SiteNames[id], maxPendingCommands)
	}
	site.pendingCount++
	return nil
}

func (s *siteMonitor) isDown() bool {
	return s.fault == FaultKill || s.fault == FaultWipe || errors.Is(s.reportErr, procs.ErrExited)
}

// startProbes measures each site's latency until the cluster closes.
func (c *cluster) startProbes() {
	c.workers.Go(func() {
		for sleep(c.ctx, sampleInterval) {
			for _, id := range c.group.IDs() {
				c.updateSite(id, func(site *siteMonitor) { c.takeSampleLocked(id, site) })
			}
		}
	})
}

// takeSampleLocked records the age of the probe in flight. If there is none, it records
// the last one's latency and starts another.
func (c *cluster) takeSampleLocked(id clock.ProcessID, site *siteMonitor) {
	latency := site.probeLatency
	if site.probeStart.IsZero() {
		site.probeStart = time.Now()
		c.workers.Go(func() { c.sendProbe(id) })
	} else {
		latency = time.Since(site.probeStart)
	}
	site.latencyMillis = appendBounded(site.latencyMillis, maxSamples, float64(latency.Microseconds())/1000)
}

func (c *cluster) sendProbe(id clock.ProcessID) {
	_, err := procs.Call[Outcome](c.ctx, c.group, id, "Submit", probeCommand)
	c.mu.Lock()
	defer c.mu.Unlock()
	site := c.sites[id]
	site.probeLatency = time.Since(site.probeStart)
	if err != nil {
		site.probeLatency = 0
	}
	site.probeStart = time.Time{}
}

// sleep reports whether duration passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
