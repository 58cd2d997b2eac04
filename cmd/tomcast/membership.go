package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/watch"
	"github.com/tomcast/tomcast/internal/httpapi/adminclient"
)

type statusCommand struct {
	Wait     bool          `xor:"mode" help:"Wait until every voter is healthy, and fail if --timeout passes first."`
	Watch    bool          `xor:"mode" help:"Keep showing the status, with the rate and the latency of messages."`
	Interval time.Duration `default:"1s" help:"The time between two samples of --watch."`
	remote   `embed:""`
}

func (c *statusCommand) Run(ctx context.Context) error {
	if c.Watch {
		return c.watchStatus(ctx)
	}
	group, err := c.New()
	if err != nil {
		return err
	}
	getStatus := adminclient.GetStatus
	if c.Wait {
		getStatus = adminclient.WaitHealthy
	}
	status, err := getStatus(ctx, group)
	if status.ID == 0 {
		return err
	}
	return errors.Join(err, c.print(status, console.FormatStatus(&status)))
}

func (c *statusCommand) watchStatus(ctx context.Context) error {
	const minInterval = 10 * time.Millisecond
	if c.Interval < minInterval {
		return usageError(fmt.Sprintf("--interval is %v: expected at least %v", c.Interval, minInterval))
	}
	servers, err := c.NewForEachServer()
	if err != nil {
		return err
	}
	return watch.Run(ctx, c.Interval, watch.Servers(servers).ReadAll, func(sample watch.Sample) error {
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(sample)
		}
		return console.ReplaceScreen(os.Stdout, sample.Format())
	})
}

type memberCommands struct {
	List   memberList   `cmd:"" default:"withargs" help:"List the nodes. To add one, just start it."`
	Remove memberRemove `cmd:"" help:"Permanently remove a voter."`
}

type memberList struct {
	remote `embed:""`
}

func (c *memberList) Run(ctx context.Context) error {
	group, err := c.New()
	if err != nil {
		return err
	}
	status, err := adminclient.GetStatus(ctx, group)
	if err != nil {
		return err
	}
	return c.print(status.Nodes, console.FormatMembers(&status))
}

type memberRemove struct {
	ID     clock.ProcessID `arg:"" help:"The voter's ID."`
	remote `embed:""`
}

func (c *memberRemove) Run(ctx context.Context) error {
	group, err := c.New()
	if err == nil {
		err = adminclient.RemoveMember(ctx, group, c.ID)
	}
	if err != nil {
		return err
	}
	return c.print(map[string]clock.ProcessID{"removed": c.ID}, fmt.Sprintf("Node %d is no longer a voter.\n", c.ID))
}
