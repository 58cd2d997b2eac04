//go:build linux || darwin

package suspend

import (
	"time"

	"golang.org/x/sys/unix"
)

func readRunningClock() time.Duration { return readClock(runningClockID) }
func readElapsedClock() time.Duration { return readClock(elapsedClockID) }

func readClock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // every kernel that Go supports has these clocks
	return time.Duration(now.Nano())
}
