// Command tomcast runs the demo, the teaching lab, a node, and the clients that
// use one.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
)

type cli struct {
	PrintVersion versionFlag `name:"version" help:"Print the version."`

	DemoCommands    `embed:""`
	ServiceCommands `embed:""`
	LockCommands    `embed:""`
	LabCommands     `embed:""`
}

func main() {
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := flags.Parse(&cli{}, args, kong.Name("tomcast"),
		kong.Description("Totally ordered multicast: every replica delivers the same updates in the same order."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindToProvider(newSignalContext))
	if err != nil {
		fmt.Fprintf(os.Stderr, "tomcast: %s\n%sRun with --help for usage.\n", console.Escape(err.Error()), getQuotingHint(err))
		os.Exit(exitUsage)
	}
	if err := command.Run(); err != nil {
		printError(err)
		os.Exit(getExitCode(err))
	}
}

// getQuotingHint returns advice for a surplus argument, which is often the second
// word of a message. kong has no typed error for this.
func getQuotingHint(err error) string {
	if e, ok := errors.AsType[*kong.ParseError](err); ok && strings.HasPrefix(err.Error(), "unexpected argument") {
		if command := e.Context.Selected(); command != nil && command.Leaf() && command.Parent.DefaultCmd != command {
			return "A value with a space in it needs quotes. "
		}
	}
	return ""
}
