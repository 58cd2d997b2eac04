package suspend

import "golang.org/x/sys/unix"

const (
	runningClockID = unix.CLOCK_MONOTONIC
	elapsedClockID = unix.CLOCK_BOOTTIME
)
