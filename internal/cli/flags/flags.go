// Package flags declares the flags that several commands share, and converts
// them to the settings of a node or a client.
package flags

// ExitUsage is the exit code for an invalid command line.
const ExitUsage = 2

// UsageError is an invalid flag or argument. A restart cannot fix it.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// ExitCode returns [ExitUsage].
func (UsageError) ExitCode() int { return ExitUsage }
