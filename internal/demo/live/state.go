package live

import (
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/demo"
)

// State is all that the page shows.
type State struct {
	Rule Rule `json:"rule"`
	// Busy is set while the sites restart or race. Requests are then refused.
	Busy bool `json:"busy"`
	// Race is set from the start of a race until the next request.
	Race  *Race  `json:"race"`
	Sites []Site `json:"sites"`
	// SampleMillis is the time between latency samples, of which a site has at most MaxSamples.
	SampleMillis int64 `json:"sampleMillis"`
	MaxSamples   int   `json:"maxSamples"`
	// SlowMillis is the delay of [FaultSlow].
	SlowMillis int64 `json:"slowMillis"`
}

// Site is a site's last report, and what the parent knows besides.
type Site struct {
	Report
	ID    clock.ProcessID `json:"id"`
	Name  string          `json:"name"`
	PID   int             `json:"pid"`
	Fault Fault           `json:"fault"`
	// Down means that the process has exited, and Unresponsive that it runs and does not report.
	Down         bool `json:"down"`
	Unresponsive bool `json:"unresponsive"`
	// Error is why the last request for a report failed, if no fault explains it.
	Error         string    `json:"error"`
	LatencyMillis []float64 `json:"latencyMillis"`
}

// describeSites returns the sites in ID order. Their reports are shared, and must not be changed.
func (c *cluster) describeSites() []Site {
	c.mu.Lock()
	defer c.mu.Unlock()
	var sites []Site
	for _, id := range c.group.IDs() {
		monitor := c.sites[id]
		site := Site{
			Report: monitor.report, ID: id, Name: demo.SiteNames[id], PID: c.group.PID(id), Fault: monitor.fault,
			Down: monitor.isDown(), LatencyMillis: slices.Clone(monitor.latencyMillis),
		}
		site.Unresponsive = !site.Down && time.Since(monitor.reportedAt) > unresponsiveAfter
		if monitor.reportErr != nil && monitor.fault == FaultNone {
			site.Error = monitor.reportErr.Error()
		}
		sites = append(sites, site)
	}
	return sites
}
