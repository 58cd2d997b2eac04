package testutil

import (
	"context"
	"testing"
	"time"
)

// WaitTimeout limits a wait for something that must happen. Only a failing test reaches it.
const WaitTimeout = 2 * time.Minute

// WaitUntil polls condition until it is true and returns the elapsed time. It ends
// the test after [WaitTimeout]. In a synctest bubble it takes no real time. Outside
// one, use it only where there is no event to wait on, as with another process.
func WaitUntil(t testing.TB, description string, condition func() bool) time.Duration {
	t.Helper()
	start := time.Now()
	for !condition() {
		elapsed := time.Since(start)
		if elapsed > WaitTimeout {
			t.Fatalf("timed out after %v waiting until %s", WaitTimeout, description)
		}
		time.Sleep(time.Millisecond + elapsed/8)
	}
	return time.Since(start)
}

// ContextWithTimeout returns a context that ends after timeout, or during the test's cleanup.
func ContextWithTimeout(t testing.TB, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	return ctx
}
