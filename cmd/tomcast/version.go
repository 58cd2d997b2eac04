package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

type versionCommand struct {
	output `embed:""`
}

// versionFlag runs the version command in place of any other.
type versionFlag bool

func (versionFlag) BeforeReset(parser *kong.Kong) error {
	err := new(versionCommand).Run()
	if err == nil {
		parser.Exit(0)
	}
	return err
}

// version may be set with -ldflags "-X main.version=...".
var version string

func (c *versionCommand) Run() error {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = build.Main.Version
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	return c.print(map[string]string{"version": version, "go": runtime.Version(), "platform": platform},
		fmt.Sprintf("tomcast %s (%s, %s)\n", version, runtime.Version(), platform))
}
