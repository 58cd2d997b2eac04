package suspend

import (
	"testing"
	"time"
)

func TestCounter_CountsOnlySuspendedTime(t *testing.T) {
	var running, preemption time.Duration
	offset := time.Hour // suspended before the first read
	c := counter{
		readRunning: func() time.Duration { return running },
		readElapsed: func() time.Duration {
			running += preemption
			preemption = 0
			return running + offset
		},
	}
	for _, step := range []struct {
		name                         string
		run, offsetChange, preempted time.Duration
		expected                     time.Duration
	}{
		{name: "first read", preempted: time.Second},
		{name: "running", run: time.Minute},
		{name: "preempted between the reads", preempted: time.Second},
		{name: "suspended", offsetChange: 5 * time.Second, expected: 5 * time.Second},
		{name: "suspended, then preempted", offsetChange: time.Second, preempted: time.Second, expected: 6 * time.Second},
		{name: "wall clock stepped back", offsetChange: -time.Minute, expected: 6 * time.Second},
		{name: "suspended after the step", offsetChange: time.Second, expected: 7 * time.Second},
	} {
		running += step.run
		offset += step.offsetChange
		preemption = step.preempted
		if total := c.readTotal(); total != step.expected {
			t.Fatalf("%s: the total is %v, expected %v", step.name, total, step.expected)
		}
	}
}

func TestSystemClocks_AdvanceTogether(t *testing.T) {
	running, elapsed, total := readRunningClock(), readElapsedClock(), Total()
	time.Sleep(20 * time.Millisecond)
	if readRunningClock() <= running || readElapsedClock() <= elapsed {
		t.Error("a clock did not advance")
	}
	if Total() != total {
		t.Errorf("Total changed from %v to %v without a suspend", total, Total())
	}
}
