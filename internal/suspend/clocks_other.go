//go:build !linux && !darwin

package suspend

import "time"

// These systems use the wall clock, so a forward step of it also counts as a suspend.
// That can end a lease early, but never late.

var processStart = time.Now()

func readRunningClock() time.Duration { return time.Since(processStart) }
func readElapsedClock() time.Duration { return time.Duration(time.Now().UnixNano()) }
