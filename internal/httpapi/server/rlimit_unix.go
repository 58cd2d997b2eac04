//go:build unix

package server

import (
	"math"
	"syscall"
)

// getOpenFileLimit returns the soft limit, which the Go runtime has raised to the hard one.
func getOpenFileLimit() int64 {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	if err != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
}
