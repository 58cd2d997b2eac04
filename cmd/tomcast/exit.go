package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/tomcast"
)

// Exit codes. A command may choose another with an ExitCode method on its error.
const (
	exitFailure = 1
	exitUsage   = flags.ExitUsage
	exitUnknown = 3 // the request may have taken effect
	exitRemoved = 4 // the node was removed from the group
)

// usageError returns the error for an invalid command line that the parser accepts.
func usageError(message string) error { return flags.UsageError{Err: errors.New(message)} }

// silentExit is the exit code of a command that has already printed its result or error.
type silentExit int

func (silentExit) Error() string   { return "" }
func (e silentExit) ExitCode() int { return int(e) }

func printError(err error) {
	if text := err.Error(); text != "" {
		fmt.Fprintln(os.Stderr, "tomcast:", console.Escape(text))
	}
}

func getExitCode(err error) int {
	var coder kong.ExitCoder
	var apiError *httpapi.Error
	switch {
	case errors.As(err, &coder):
		return coder.ExitCode()
	case errors.As(err, new(client.ConfigError)):
		return exitUsage
	case errors.As(err, &apiError) && apiError.Outcome != httpapi.NotSent:
		return exitUnknown
	case errors.Is(err, tomcast.ErrRemoved):
		return exitRemoved
	}
	return exitFailure
}
