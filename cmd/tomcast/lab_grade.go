package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/tomcast/tomcast/internal/lab/grade"
	"github.com/tomcast/tomcast/internal/lab/render"
)

type labInit struct {
	Language string `arg:"" enum:"go,python" default:"python" help:"go or python."`
	Dir      string `arg:"" default:"." help:"Where to write it."`
}

func (c *labInit) Run() error {
	name, interpreter := "process.go", "go run"
	if c.Language == "python" {
		name, interpreter = "process.py", "python3"
		if runtime.GOOS == "windows" {
			interpreter = "py"
		}
	}
	path, err := grade.WriteStarter(c.Dir, name)
	if err == nil {
		fmt.Printf("Wrote %s. Work through its TODOs, and test it with:\n  tomcast lab grade -- %s %[1]s\n", path, interpreter)
	}
	return err
}

type labGrade struct {
	Command []string      `arg:"" optional:"" help:"After --, the command that runs one process."`
	Level   int           `help:"Stop after this level: 1, 2 or 3." default:"3" enum:"1,2,3"`
	Seed    uint64        `help:"Picks the schedules. The same seed gives the same ones." default:"1"`
	Runs    int           `help:"Schedules to try of each exercise." default:"100"`
	Timeout time.Duration `help:"How long to wait for a reply; six times this for the first." default:"5s"`
	SVG     string        `help:"Where to draw a failure; empty for nowhere." default:"lab-failure.svg" placeholder:"FILE"`
	JSON    bool          `help:"Print the report as JSON, for an autograder."`
}

func (c *labGrade) Validate() error {
	if len(c.Command) == 0 {
		return errors.New("give the command that runs your process, as in: tomcast lab grade -- python3 process.py")
	}
	if c.Runs < 1 || c.Timeout <= 0 || c.Timeout > time.Hour {
		return errors.New("--runs must be at least 1, and --timeout above 0 and at most 1h")
	}
	return nil
}

func (c *labGrade) Run() error {
	ctx, stop := newLabContext()
	defer stop()
	report, err := grade.Grade(ctx, grade.Options{
		Command: c.Command, Level: c.Level, Seed: c.Seed, Runs: c.Runs, Timeout: c.Timeout,
		OnSlowStart: func(remaining time.Duration) {
			fmt.Fprintf(os.Stderr, "No first reply yet. Waiting up to %v more, in case the program is compiling.\n", remaining)
		},
	})
	if err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(report)
	} else {
		_, err = fmt.Print(report)
	}
	if err != nil || report.Passed {
		return err
	}
	if t := report.Failure.Trace; len(t.Events) > 0 && c.SVG != "" {
		if err := writeOptionalFile(c.SVG, render.DrawDiagram(t)); err != nil {
			return err
		}
		if !c.JSON {
			fmt.Println("The diagram is in", c.SVG)
		}
	}
	return silentExit(exitFailure)
}
