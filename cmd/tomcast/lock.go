package main

import (
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/cli/lockrun"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi"
	"github.com/tomcast/tomcast/replica/lock"
)

// LockCommands are the commands that use a group's locks.
type LockCommands struct {
	Lock lockCommand `cmd:"" help:"Run a command while holding a lock."`
}

type lockCommand struct {
	Job     lockrun.Job  `embed:""`
	Servers flags.Client `embed:""`
}

func (c *lockCommand) Run() error {
	config, err := c.Servers.Config()
	if err != nil {
		return err
	}
	locks, err := lockapi.Dial(config, lock.Options{})
	if err != nil {
		return err
	}
	defer locks.Close()
	return c.Job.Run(locks.Client)
}
