package live

import (
	"context"
	"time"

	"github.com/tomcast/tomcast/clock"
)

// Fault is what has been done to a site. A site has one at a time.
type Fault string

// The faults.
const (
	FaultNone   Fault = "none"
	FaultKill   Fault = "kill"
	FaultFreeze Fault = "freeze"
	FaultSlow   Fault = "slow"
	FaultWipe   Fault = "wipe"
	FaultCutOff Fault = "cut-off"
)

var allFaults = []Fault{FaultNone, FaultKill, FaultFreeze, FaultSlow, FaultWipe, FaultCutOff}

// slowDelay is added to all that a slow site sends. It is below the default timeout, so
// that the site keeps its links.
const slowDelay = 200 * time.Millisecond

// setFault replaces a site's fault. Calls must not overlap.
func (c *cluster) setFault(id clock.ProcessID, fault Fault) error {
	ctx, cancel := context.WithTimeout(c.ctx, controlTimeout)
	defer cancel()
	if fault != FaultKill && fault != FaultWipe {
		err := c.restoreSite(ctx, id)
		if err != nil {
			return err
		}
	}
	err := c.injectFault(ctx, id, fault)
	if err != nil {
		return err
	}
	c.updateSite(id, func(site *siteMonitor) {
		if site.fault != FaultWipe { // killing a wiped site does not bring its files back
			site.fault = fault
		}
		if fault == FaultWipe {
			site.report = Report{}
		}
	})
	return nil
}

func (c *cluster) injectFault(ctx context.Context, id clock.ProcessID, fault Fault) error {
	switch fault {
	case FaultKill:
		c.group.Kill(id)
	case FaultWipe:
		return c.group.Wipe(id)
	case FaultFreeze:
		return c.group.Freeze(ctx, id, true)
	case FaultSlow:
		return c.group.SetNetworkDelay(ctx, id, slowDelay)
	case FaultCutOff:
		return c.group.SetNetworkPaused(ctx, id, true)
	}
	return nil
}

// restoreSite ends a site's fault. It also restarts a process that exited by itself.
func (c *cluster) restoreSite(ctx context.Context, id clock.ProcessID) (err error) {
	c.mu.Lock()
	site := *c.sites[id]
	c.mu.Unlock()
	switch {
	case site.isDown():
		c.group.Kill(id)
		err = c.group.Restart(ctx, id)
	case site.fault == FaultFreeze:
		err = c.group.Freeze(ctx, id, false)
	case site.fault == FaultSlow:
		err = c.group.SetNetworkDelay(ctx, id, 0)
	case site.fault == FaultCutOff:
		err = c.group.SetNetworkPaused(ctx, id, false)
	}
	if err != nil {
		return err
	}
	c.updateSite(id, func(site *siteMonitor) {
		site.fault = FaultNone
		site.reportErr = nil
	})
	return nil
}
