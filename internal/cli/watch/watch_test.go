package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

func newReading(t *testing.T, group string, index uint64, fastCount, slowCount int) Reading {
	text := fmt.Sprintf("# TYPE %[1]s histogram\n%[1]s_bucket{le=\"0.001\"} %[2]d\n%[1]s_bucket{le=\"0.1\"} %[3]d\n%[1]s_bucket{le=\"+Inf\"} %[3]d\n",
		latencyMetric, fastCount, fastCount+slowCount)
	metrics, err := parseMetrics(strings.NewReader(text))
	testutil.RequireNoError(t, err)
	return Reading{Status: &tomcast.Status{Ready: true, Group: group, Index: index}, Metrics: metrics}
}

func TestRun_ShowsEachIntervalThroughRestartsAndOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := Reading{Err: errors.New("connection refused")}
		steps := []struct {
			readings []Reading
			expected string
		}{
			{[]Reading{newReading(t, "a", 100, 0, 500), newReading(t, "a", 100, 7, 0)}, "Rate     -\nLatency  -\n"},
			{[]Reading{newReading(t, "a", 3100, 90, 500), newReading(t, "a", 3100, 7, 10)}, "1,500.0 messages/s\nLatency  median under 1.00 ms, p99 under 100 ms\n"},
			{[]Reading{down, newReading(t, "a", 3102, 0, 1)}, "Rate     1.0 messages/s\nLatency  -\n"},
			{[]Reading{down, newReading(t, "recovered", 1<<40, 0, 1)}, "Rate     -\n"},
			{[]Reading{down, down}, "No node responds:\nconnection refused"},
		}
		read := func(context.Context) []Reading { return steps[0].readings }
		err := Run(t.Context(), 2*time.Second, read, func(sample Sample) error {
			testutil.AssertContains(t, sample.Format(), steps[0].expected)
			steps = steps[1:]
			if len(steps) == 0 {
				return io.EOF
			}
			return nil
		})
		testutil.AssertErrorIs(t, err, io.EOF)
	})
}
