package watch

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi/adminclient"
	"github.com/tomcast/tomcast/internal/httpapi/client"
)

// readTimeout keeps a frozen server from stopping the display.
const readTimeout = 2 * time.Second

// Servers has one client for each server.
type Servers []*client.Client

// ReadAll asks the servers concurrently.
func (s Servers) ReadAll(ctx context.Context) []Reading {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	readings := make([]Reading, len(s))
	var requests sync.WaitGroup
	for i, server := range s {
		requests.Go(func() { readings[i] = readServer(ctx, server) })
	}
	requests.Wait()
	return readings
}

func readServer(ctx context.Context, server *client.Client) Reading {
	status, err := adminclient.GetStatus(ctx, server)
	if err != nil {
		return Reading{Err: err}
	}
	reading := Reading{Status: &status}
	// A service that mounts only package admin has no metrics at this address.
	_ = server.Download(ctx, "/metrics?name[]="+latencyMetric, func(body io.Reader) (err error) {
		reading.Metrics, err = parseMetrics(body)
		return err
	})
	return reading
}
