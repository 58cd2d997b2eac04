package testutil

import (
	"context"
	"testing"
	"time"
)

// Checker binds this package's functions to one test. A fixture that embeds it
// has them as methods, and is a [testing.TB] itself.
type Checker struct{ testing.TB }

// RequireNoError calls [RequireNoError].
func (c Checker) RequireNoError(err error) {
	c.Helper()
	RequireNoError(c.TB, err)
}

// AssertNoError calls [AssertNoError].
func (c Checker) AssertNoError(err error) {
	c.Helper()
	AssertNoError(c.TB, err)
}

// RequireErrorIs calls [RequireErrorIs].
func (c Checker) RequireErrorIs(err error, targets ...error) {
	c.Helper()
	RequireErrorIs(c.TB, err, targets...)
}

// AssertErrorIs calls [AssertErrorIs].
func (c Checker) AssertErrorIs(err error, targets ...error) {
	c.Helper()
	AssertErrorIs(c.TB, err, targets...)
}

// RequireContains calls [RequireContains].
func (c Checker) RequireContains(text string, substrings ...string) {
	c.Helper()
	RequireContains(c.TB, text, substrings...)
}

// AssertContains calls [AssertContains].
func (c Checker) AssertContains(value any, substrings ...string) {
	c.Helper()
	AssertContains(c.TB, value, substrings...)
}

// AssertEqual calls [AssertEqual].
func (c Checker) AssertEqual(description string, actual, expected any) {
	c.Helper()
	AssertEqual(c.TB, description, actual, expected)
}

// WaitUntil calls [WaitUntil].
func (c Checker) WaitUntil(description string, condition func() bool) time.Duration {
	c.Helper()
	return WaitUntil(c.TB, description, condition)
}

// ContextWithTimeout calls [ContextWithTimeout].
func (c Checker) ContextWithTimeout(timeout time.Duration) context.Context {
	return ContextWithTimeout(c.TB, timeout)
}

// WaitContext returns a context that ends after [WaitTimeout].
func (c Checker) WaitContext() context.Context { return c.ContextWithTimeout(WaitTimeout) }
