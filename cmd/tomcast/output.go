package main

import (
	"encoding/json"
	"io"
	"os"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
)

// output is the --json flag.
type output struct {
	JSON bool `name:"json" help:"Print the result as JSON."`
}

func (o output) print(value any, text string) error { return o.printTo(os.Stdout, value, text) }

func (o output) printTo(w io.Writer, value any, text string) error {
	if o.JSON {
		return writeJSON(w, value)
	}
	_, err := io.WriteString(w, console.Escape(text))
	return err
}

func printJSON[T any](value T) error { return writeJSON(os.Stdout, value) }

func writeJSON[T any](w io.Writer, value T) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

// remote is the flags of a command that sends a request to a node and prints the result.
type remote struct {
	flags.Client `embed:""`
	output       `embed:""`
}
