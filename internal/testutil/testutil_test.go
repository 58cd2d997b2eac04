package testutil

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
)

// failureRecorder is a test whose failures do not fail the enclosing one.
type failureRecorder struct {
	testing.TB
	failed bool
}

func (r *failureRecorder) Errorf(string, ...any) { r.failed = true }
func (r *failureRecorder) Fatalf(string, ...any) { r.FailNow() }

func (r *failureRecorder) FailNow() {
	r.failed = true
	runtime.Goexit()
}

func TestChecker_FailsOnlyOnMismatch(t *testing.T) {
	wrapped := fmt.Errorf("read: %w", io.EOF)
	for name, test := range map[string]struct {
		check           func(Checker)
		failed, aborted bool
	}{
		"nil error":         {check: func(c Checker) { c.RequireNoError(nil) }},
		"required nil":      {func(c Checker) { c.RequireNoError(wrapped) }, true, true},
		"asserted nil":      {func(c Checker) { c.AssertNoError(wrapped) }, true, false},
		"wrapped target":    {check: func(c Checker) { c.RequireErrorIs(wrapped, io.EOF) }},
		"missing target":    {func(c Checker) { c.RequireErrorIs(wrapped, io.EOF, fs.ErrClosed) }, true, true},
		"missing type":      {func(c Checker) { _ = RequireErrorAs[*fs.PathError](c, wrapped) }, true, true},
		"substring":         {check: func(c Checker) { c.AssertContains(wrapped, "read", "EOF") }},
		"missing substring": {func(c Checker) { c.RequireContains("read", "read", "write") }, true, true},
		"equal":             {check: func(c Checker) { c.AssertEqual("IDs", []int{1, 2}, "[1 2]") }},
		"unequal":           {func(c Checker) { c.AssertEqual("count", 1, 2) }, true, false},
		"wait timeout":      {func(c Checker) { c.WaitUntil("false is true", func() bool { return false }) }, true, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			recorder := &failureRecorder{TB: t}
			aborted := true
			done := make(chan struct{})
			go func() {
				defer close(done)
				test.check(Checker{recorder})
				aborted = false
			}()
			<-done
			if recorder.failed != test.failed || aborted != test.aborted {
				t.Errorf("%s: failed=%v aborted=%v, expected %v and %v", name, recorder.failed, aborted, test.failed, test.aborted)
			}
		})
	}
}

func TestReserveAddress_ReturnsDistinctBindableAddresses(t *testing.T) {
	var addresses []string
	for range 50 {
		addresses = append(addresses, ReserveAddress(t))
	}
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		RequireNoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
	}
}
