package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/internal/asynclog"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi/locknode"
	"github.com/tomcast/tomcast/internal/httpapi/messages"
	"github.com/tomcast/tomcast/internal/httpapi/server"
)

type nodeCommand struct {
	flags.Node `embed:""`
}

func (c *nodeCommand) Run() error { return c.runUntil(context.Background()) }

func (c *nodeCommand) runUntil(ctx context.Context) error {
	return runNode(ctx, &c.Node, messages.App(locknode.App))
}

// runNode serves app until SIGINT or SIGTERM, the end of ctx, or the node's failure. SIGHUP reloads
// the credentials. The state of standard error never stalls the node, kills it, or keeps it from exiting.
func runNode(ctx context.Context, nodeFlags *flags.Node, app server.App) error {
	signal.Ignore(syscall.SIGPIPE) // Go would exit at a write to a closed standard error
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	err := serveNode(withSignals(ctx, os.Interrupt, syscall.SIGTERM), nodeFlags, reload, app)
	if err == nil {
		return nil
	}
	printed := make(chan struct{})
	go func() {
		printError(err)
		close(printed)
	}()
	select {
	case <-printed:
	case <-time.After(asynclog.FlushTimeout):
	}
	return silentExit(getExitCode(err))
}

func serveNode(ctx context.Context, nodeFlags *flags.Node, reload <-chan os.Signal, app server.App) error {
	settings, err := nodeFlags.Settings()
	if err != nil {
		return err
	}
	settings.Reload = reload
	log, logQueue, err := console.NewLogger(nodeFlags.LogLevel)
	if err != nil {
		return err
	}
	defer logQueue.Flush()
	return flags.ExplainOpenError(server.Run(ctx, settings, log, app))
}
