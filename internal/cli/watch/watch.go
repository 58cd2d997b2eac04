// Package watch samples a group's status, rate and latency at intervals.
package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/tomcast"
)

// Reading is one server's response. Status and Metrics may each be nil.
type Reading struct {
	Status  *tomcast.Status
	Metrics *Metrics
	Err     error
}

// Sample describes the group over one interval.
type Sample struct {
	Time time.Time `json:"time"`
	// Status is that of the first server that is ready, or else of the first that responded.
	Status *tomcast.Status `json:"status,omitempty"`
	// MessagesPerSecond is nil unless some server responded at both ends of the interval.
	MessagesPerSecond *float64 `json:"messages_per_second,omitempty"`
	// The latencies are upper bounds from a histogram of the sends at all the servers, or 0 if there was none.
	MedianLatencySeconds float64 `json:"median_latency_seconds,omitzero"`
	P99LatencySeconds    float64 `json:"p99_latency_seconds,omitzero"`
	// Error is why no server responded.
	Error string `json:"error,omitempty"`
}

// Run passes a sample to show at once and after each interval, until ctx ends or show
// fails. read must return the readings of the same servers, in the same order.
func Run(ctx context.Context, interval time.Duration, read func(context.Context) []Reading, show func(Sample) error) error {
	var previous []Reading
	var previousTime time.Time
	for ticks := time.Tick(interval); ; {
		now := time.Now()
		current := read(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := show(summarize(previous, current, now, now.Sub(previousTime))); err != nil {
			return err
		}
		previous = current
		previousTime = now
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func summarize(previous, current []Reading, now time.Time, elapsed time.Duration) Sample {
	sample := Sample{Time: now}
	var errs []error
	for _, reading := range current {
		errs = append(errs, reading.Err)
		if sample.Status == nil || !sample.Status.Ready && reading.Status != nil && reading.Status.Ready {
			sample.Status = reading.Status
		}
	}
	if sample.Status == nil {
		sample.Error = errors.Join(errs...).Error()
	}
	latencies := histogram{}
	for i, before := range previous {
		after := current[i]
		if sample.MessagesPerSecond == nil && isContinuous(before.Status, after.Status) {
			sample.MessagesPerSecond = new(float64(after.Status.Index-before.Status.Index) / elapsed.Seconds())
		}
		if before.Metrics != nil && after.Metrics != nil {
			latencies.addIncrease(before.Metrics.latencies, after.Metrics.latencies)
		}
	}
	sample.MedianLatencySeconds = latencies.getQuantileBound(0.5)
	sample.P99LatencySeconds = latencies.getQuantileBound(0.99)
	return sample
}

// isContinuous excludes a node that was catching up, and the jump of indexes at a recovery.
func isContinuous(before, after *tomcast.Status) bool {
	return before != nil && after != nil && before.Ready && after.Ready && before.Group == after.Group && before.Index <= after.Index
}

// Format describes a sample for an operator.
func (s Sample) Format() string {
	text := fmt.Sprintf("Time     %s\n", s.Time.Format(time.TimeOnly))
	if s.Status == nil {
		return text + "\nNo node responds:\n" + console.Escape(s.Error) + "\n"
	}
	rate, latency := "-", "-"
	if s.MessagesPerSecond != nil {
		rate = humanize.CommafWithDigits(*s.MessagesPerSecond, 1) + " messages/s"
	}
	if s.P99LatencySeconds > 0 {
		latency = fmt.Sprintf("median under %s, p99 under %s", console.FormatSeconds(s.MedianLatencySeconds), console.FormatSeconds(s.P99LatencySeconds))
	}
	return fmt.Sprintf("%sRate     %s\nLatency  %s\n\n%s", text, rate, latency, console.FormatStatus(s.Status))
}
