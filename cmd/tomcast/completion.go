package main

import (
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/tomcast/tomcast/internal/cli/completion"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (c *completionCommand) Run() error {
	_, err := fmt.Print(completion.Scripts[c.Shell])
	return err
}

type completeWordsCommand struct {
	Words []string `arg:"" optional:"" sep:"none"`
}

func (c *completeWordsCommand) Run(parsed *kong.Context) error {
	for _, candidate := range completion.ListCandidates(parsed.Model.Node, c.Words) {
		fmt.Println(candidate)
	}
	return nil
}
