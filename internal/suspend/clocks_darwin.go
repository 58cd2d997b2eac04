package suspend

import "golang.org/x/sys/unix"

const (
	runningClockID = unix.CLOCK_UPTIME_RAW
	elapsedClockID = unix.CLOCK_MONOTONIC_RAW
)
