package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tomcast/tomcast/internal/lab/render"
	"github.com/tomcast/tomcast/internal/lab/rules"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
	"github.com/tomcast/tomcast/internal/lab/web"
	"github.com/tomcast/tomcast/internal/localweb"
)

// LabCommands is the teaching lab.
type LabCommands struct {
	Lab struct {
		List    labList    `cmd:"" default:"1" help:"List the built-in scenarios and the ack rules."`
		Run     labRun     `cmd:"" help:"Play a scenario and print the lecture's table."`
		Explore labExplore `cmd:"" help:"Try every schedule, and show the shortest that goes wrong."`
		Web     labWeb     `cmd:"" help:"Step through scenarios in a browser."`
		Init    labInit    `cmd:"" help:"Write a starter program for the grader."`
		Grade   labGrade   `cmd:"" help:"Test your own implementation of the algorithm."`
	} `cmd:"" help:"Learn the algorithm: see it, break it, write it."`
}

const labExitUnknown silentExit = 3

func writeOptionalFile(path, content string) error {
	if path == "" {
		return nil
	}
	return os.WriteFile(path, []byte(content), 0o666)
}

// newLabContext is also canceled by SIGHUP, so that closing the terminal stops the graded programs.
func newLabContext() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

type labList struct{}

func (labList) Run() error {
	fmt.Println("Scenarios, for: tomcast lab run NAME")
	for name, s := range scenario.Builtins() {
		fmt.Printf("  %-16s%s\n", name, s.Title)
	}
	fmt.Println("\nAck rules, for --rule")
	for _, r := range rules.All() {
		fmt.Printf("  %-16s%s\n", r.Name, r.Title)
	}
	fmt.Println("\nTo step through them in a browser: tomcast lab web\nFor the other commands: tomcast lab --help")
	return nil
}

type labOverrides struct {
	Rule  string `help:"Use this ack rule instead of the scenario's." placeholder:"RULE"`
	Links string `help:"Use these links instead: ordered or reorder." placeholder:"KIND"`
}

func (o labOverrides) loadAndPlay(name string) (*scenario.Scenario, *simulation.Run, error) {
	s, err := scenario.Load(name)
	if err == nil {
		err = simulation.OverrideSettings(s, o.Rule, o.Links)
	}
	if err != nil {
		return nil, nil, err
	}
	run, err := simulation.Play(s)
	if err != nil {
		err = fmt.Errorf("%.100s: %w", name, err)
	}
	return s, run, err
}

type labRun struct {
	Scenario  string       `arg:"" optional:"" help:"A built-in name, a YAML file or a shared link."`
	Overrides labOverrides `embed:""`
	SVG       string       `help:"Also draw the space-time diagram." placeholder:"FILE"`
	Shiviz    string       `help:"Also write a log for ShiViz." placeholder:"FILE"`
	JSON      bool         `help:"Print the trace as JSON instead of the table." xor:"format"`
	YAML      bool         `help:"Print the scenario instead, to start your own from." xor:"format"`
}

func (c *labRun) Validate() error {
	if c.Scenario == "" {
		return errors.New(`name a scenario, such as two-sites; "tomcast lab list" shows them all`)
	}
	return nil
}

func (c *labRun) Run() error {
	s, run, err := c.Overrides.loadAndPlay(c.Scenario)
	if err != nil {
		return err
	}
	if err := writeOptionalFile(c.SVG, render.DrawDiagram(run.Trace)); err != nil {
		return err
	}
	if err := writeOptionalFile(c.Shiviz, render.FormatShiVizLog(run.Trace)); err != nil {
		return err
	}
	switch {
	case c.JSON:
		return printJSON(run.Trace)
	case c.YAML:
		_, err = os.Stdout.Write(s.YAML())
	default:
		_, err = fmt.Print(render.FormatRun(run.Trace))
	}
	return err
}

type labWeb struct {
	Scenario string `arg:"" optional:"" help:"A built-in name, a YAML file or a shared link to open with."`
	Port     uint16 `help:"Port on 127.0.0.1; 0 picks a free one. Links name the port, so a class should keep the default." default:"7878"`
}

func (c *labWeb) Run() error {
	fragment := ""
	if c.Scenario != "" {
		s, _, err := labOverrides{}.loadAndPlay(c.Scenario)
		if err != nil {
			return err
		}
		fragment = "#run=" + s.EncodeToken()
	}
	ctx, stop := newLabContext()
	defer stop()
	listener, err := localweb.Listen(c.Port)
	if err != nil {
		return fmt.Errorf("%w; if the lab is running already, use that one, or else give --port 0", err)
	}
	fmt.Printf("Open this in a browser, and press Ctrl-C here to stop:\nhttp://%s/%s\n", listener.Addr(), fragment)
	return localweb.Serve(ctx, listener, web.Handler())
}
