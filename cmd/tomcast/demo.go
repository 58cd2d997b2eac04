package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tomcast/tomcast/internal/demo"
	"github.com/tomcast/tomcast/internal/demo/live"
	"github.com/tomcast/tomcast/internal/localweb"
)

// DemoCommands is the bank demo.
type DemoCommands struct {
	Demo     demoRun  `cmd:"" help:"Race a deposit against interest at three sites, each a real process."`
	DemoSite demoSite `cmd:"" hidden:"" help:"Run one site of a demo."`
}

type demoRun struct {
	JSON      bool    `xor:"output" help:"Print only each site's balance, as JSON."`
	Unordered bool    `xor:"mode" help:"Apply updates as they arrive, and watch the sites disagree."`
	Chaos     bool    `xor:"mode" help:"Kill, freeze and wipe the sites in turn, under load."`
	Web       bool    `xor:"mode,output" help:"Show the sites on a web page, with controls to use and break them."`
	Port      *uint16 `placeholder:"PORT" help:"With --web, the port on 127.0.0.1. Default: a free one."`
}

func (c *demoRun) Run(ctx context.Context) error {
	if c.Web {
		return c.serveWeb(ctx)
	}
	if c.Port != nil {
		return usageError("--port needs --web")
	}
	mode := demo.Ordered
	narration := io.Writer(os.Stdout)
	if c.Unordered {
		mode = demo.Unordered
	} else if c.Chaos {
		mode = demo.Chaos
	}
	if c.JSON {
		narration = io.Discard
	}
	report, err := demo.Run(ctx, mode, []string{"demo-site"}, narration)
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if c.JSON && report.Replicas != nil {
		err = errors.Join(err, printJSON(report))
	}
	return err
}

func (c *demoRun) serveWeb(ctx context.Context) (err error) {
	listener, err := localweb.Listen(*cmp.Or(c.Port, new(uint16)))
	if err != nil {
		return fmt.Errorf("%w; leave out --port to use a free one", err)
	}
	defer listener.Close()
	session, err := live.Start(ctx, live.Options{SiteArgs: []string{"demo-site", "--live"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	fmt.Printf("Open this in a browser, and press Ctrl-C here to stop:\nhttp://%s/\n", listener.Addr())
	return localweb.Serve(ctx, listener, live.NewHandler(session))
}

type demoSite struct {
	Live bool `help:"Run a site of demo --web."`
}

func (c *demoSite) Run() error {
	if c.Live {
		return live.ServeSite()
	}
	return demo.ServeSite()
}
