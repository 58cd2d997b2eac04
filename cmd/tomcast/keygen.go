package main

import (
	"fmt"

	"github.com/tomcast/tomcast/internal/cli/credentials"
	"github.com/tomcast/tomcast/internal/httpapi"
)

type keygenCommand struct {
	Dir    string `arg:"" default:"keys" help:"Where to write node/ and client/."`
	Token  string `enum:",read,write,admin" default:"" placeholder:"SCOPE" help:"Write no files, and print one new token with this scope: read, write or admin."`
	output `embed:""`
}

func (c *keygenCommand) Run() error {
	for scope := httpapi.ScopeRead; scope <= httpapi.ScopeAdmin; scope++ {
		if c.Token == scope.String() {
			token := credentials.NewToken(scope)
			return c.print(map[string]string{"token": token}, token+"\n")
		}
	}
	files, err := credentials.Generate(c.Dir)
	if err != nil {
		return err
	}
	var text string
	for _, f := range files {
		text += fmt.Sprintf("%-*s%s\n", len(c.Dir)+21, f.Path, f.Purpose)
	}
	return c.print(files, text+"\nCopy node/ to every node, and give each client ca.crt and the narrowest token that it needs.\n")
}
