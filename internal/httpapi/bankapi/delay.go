package bankapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/tomcast"
)

// A delay is explained after at most the sum of these, which is under a second.
const (
	statusInterval = 400 * time.Millisecond
	statusTimeout  = 400 * time.Millisecond
)

// DelayScope says which delays [ReportDelays] explains.
type DelayScope int

const (
	// AnyDelay is for a call that normally returns at once.
	AnyDelay DelayScope = iota
	// OutagesOnly is for a call that waits by design. It is delayed only while no server is ready.
	OutagesOnly
)

// serverStatus is the outcome of one request for a server's status.
type serverStatus struct {
	address string
	// status is nil if the request failed or timed out.
	status   *tomcast.Status
	timedOut bool
}

// ReportDelays asks the servers for their status until stop is called, and calls report with
// each new reason for a call to wait. report is not called after stop has returned.
func ReportDelays(ctx context.Context, config client.Config, scope DelayScope, report func(reason string)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	worker.Go(func() {
		previous := ""
		for {
			select {
			case <-time.After(statusInterval):
			case <-ctx.Done():
				return
			}
			reason := explainDelay(getStatuses(ctx, config), scope)
			if reason != "" && reason != previous && ctx.Err() == nil {
				report(reason)
			}
			previous = reason
		}
	})
	return func() {
		cancel()
		worker.Wait()
	}
}

// getStatuses asks all the servers concurrently, so that a frozen one delays no other.
func getStatuses(ctx context.Context, config client.Config) []serverStatus {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	statuses := make([]serverStatus, len(config.Servers))
	var requests sync.WaitGroup
	for i, address := range config.Servers {
		requests.Go(func() { statuses[i] = getStatus(ctx, config, address) })
	}
	requests.Wait()
	return statuses
}

func getStatus(ctx context.Context, config client.Config, address string) serverStatus {
	config.Servers = []string{address}
	result := serverStatus{address: address}
	c, err := client.New(config)
	if err != nil {
		return result
	}
	defer c.Close()
	status, err := c.Try[tomcast.Status](ctx, client.Request{Method: http.MethodGet, Path: client.StatusPath})
	if err == nil {
		result.status = &status
	}
	result.timedOut = err != nil && ctx.Err() != nil
	return result
}

// explainDelay returns "" if the statuses show no reason to wait.
func explainDelay(servers []serverStatus, scope DelayScope) string {
	if !slices.ContainsFunc(servers, func(s serverStatus) bool { return s.status != nil && s.status.Ready }) {
		return explainOutage(servers)
	}
	if scope == OutagesOnly {
		return ""
	}
	for _, server := range servers {
		switch {
		case server.timedOut:
			return fmt.Sprintf("Waiting for %s, which does not answer. Another site will be tried.", server.address)
		case server.status == nil:
			// It refuses connections, so the call has skipped it.
		case server.status.Waiting != nil:
			return explainWaiting(server.status)
		case server.status.Head != "":
			return fmt.Sprintf("Waiting for acks at site %d: update %s.", server.status.ID, server.status.Head)
		}
	}
	return ""
}

func explainOutage(servers []serverStatus) string {
	var addresses []string
	for _, server := range servers {
		if server.status != nil && server.status.Waiting != nil {
			return explainWaiting(server.status)
		}
		addresses = append(addresses, server.address)
	}
	return "Waiting for a site to answer at " + strings.Join(addresses, " or ") + "."
}

// explainWaiting uses the code, since the reason has details that change at every redial.
func explainWaiting(status *tomcast.Status) string {
	reason := strings.ReplaceAll(status.Waiting.Code, "_", " ")
	if len(status.Waiting.For) == 0 {
		return fmt.Sprintf("Waiting for site %d, which is not ready: %s.", status.ID, reason)
	}
	return fmt.Sprintf("Waiting for %s: site %d reports %s.", formatSites(status.Waiting.For), status.ID, reason)
}

func formatSites(ids []clock.ProcessID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprint("site ", id)
	}
	return strings.Join(names, " and ")
}
