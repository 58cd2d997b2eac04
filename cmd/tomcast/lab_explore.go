package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/internal/lab/explore"
	"github.com/tomcast/tomcast/internal/lab/render"
)

type labExplore struct {
	Scenario  string       `arg:"" optional:"" help:"A built-in name, a YAML file or a shared link."`
	Overrides labOverrides `embed:""`
	Table     bool         `help:"Compare five rules on both kinds of link, instead of searching one scenario."`
	Save      string       `help:"Where to save a bad schedule (default: NAME.VERDICT.yaml)." placeholder:"FILE"`
	MaxStates int          `help:"Give up, with the answer \"unknown\", after this many states." default:"1000000"`
}

func (c *labExplore) Validate() error {
	switch {
	case c.Table == (c.Scenario != ""):
		return errors.New("name a scenario, such as two-sites, or else give --table")
	case c.Table && (c.Overrides != labOverrides{} || c.Save != ""):
		return errors.New("--table takes no --rule, --links or --save")
	case c.MaxStates < 1:
		return errors.New("--max-states must be at least 1")
	}
	return nil
}

func (c *labExplore) Run() error {
	if c.Table {
		return c.compareRules()
	}
	s, _, err := c.Overrides.loadAndPlay(c.Scenario)
	if err != nil {
		return err
	}
	fmt.Printf("Trying every schedule (%s)...\n", s.DescribeSettings())
	result, err := explore.Search(s, explore.Options{MaxStates: c.MaxStates})
	if err != nil {
		return err
	}
	fmt.Println(render.WrapParagraph(result.String(), ""))
	if result.Complete && len(result.Findings) == 0 {
		return nil
	}
	if len(result.Findings) == 0 {
		fmt.Println("Use fewer processes or updates, or raise --max-states.")
		return labExitUnknown
	}

	finding := result.Findings[0]
	replay, err := finding.FormatReplay(s)
	if err != nil {
		return err
	}
	fmt.Print(replay)
	path := cmp.Or(c.Save, finding.FileName(c.Scenario))
	if err := writeOptionalFile(path, fmt.Sprintf("# \"tomcast lab explore\" found this %v.\n%s", finding, finding.Scenario(s).YAML())); err != nil {
		return err
	}
	fmt.Printf("\nSaved as %s, which \"lab run\" and \"lab web\" replay.\n", path)
	return silentExit(exitFailure)
}

func (c *labExplore) compareRules() error {
	fmt.Println("Trying every schedule under five rules...")
	comparison, complete := explore.FormatComparison(explore.CompareRules(c.MaxStates))
	fmt.Print(comparison)
	if !complete {
		return labExitUnknown
	}
	return nil
}
