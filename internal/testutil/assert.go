// Package testutil has the assertions and wait helpers that tests share. It
// imports nothing from this module, so any package's tests can use it. Clusters
// are in the subpackages memcluster (in-process) and proccluster (real processes).
//
// A Require function ends the test on failure, so only the test's own goroutine
// may call it. An Assert function records the failure and returns.
package testutil

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// RequireNoError ends the test if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// AssertNoError fails the test if err is not nil.
func AssertNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("unexpected error: %v", err)
	}
}

// RequireErrorIs ends the test unless err matches every target.
func RequireErrorIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	if !AssertErrorIs(t, err, targets...) {
		t.FailNow()
	}
}

// AssertErrorIs fails the test and returns false unless err matches every target.
func AssertErrorIs(t testing.TB, err error, targets ...error) bool {
	t.Helper()
	passed := true
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("error is %q, expected it to match %q", fmt.Sprint(err), fmt.Sprint(target))
			passed = false
		}
	}
	return passed
}

// RequireErrorAs returns the first E in err's tree, and ends the test if there is none.
func RequireErrorAs[E error](t testing.TB, err error) E {
	t.Helper()
	target, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("error is %q, expected a %T", fmt.Sprint(err), target)
	}
	return target
}

// RequireContains ends the test unless text contains every substring.
func RequireContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	if !AssertContains(t, text, substrings...) {
		t.FailNow()
	}
}

// AssertContains fails the test and returns false unless value, formatted with
// %v, contains every substring. It is for text that users read. To identify an
// error, use [AssertErrorIs].
func AssertContains(t testing.TB, value any, substrings ...string) bool {
	t.Helper()
	text := fmt.Sprint(value)
	passed := true
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("expected %q in:\n%.3000s", substring, text)
			passed = false
		}
	}
	return passed
}

// AssertEqual fails the test unless actual and expected are equal when formatted
// with %v. An untyped constant or "[1 2 3]" can therefore be the expected value.
func AssertEqual(t testing.TB, description string, actual, expected any) {
	t.Helper()
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		t.Errorf("%s is %v, expected %v", description, actual, expected)
	}
}
