//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"

	"github.com/tomcast/tomcast/internal/procgroup"
)

// The program starts copies of itself as lock nodes and as workers, and exchanges JSON
// with them over their standard input and output. They exit when their input closes.
const (
	roleVariable = "WALLET_ROLE"
	roleNode     = "node"
	roleWorker   = "worker"
)

// jsonPipe is either end of that exchange.
type jsonPipe struct {
	*json.Encoder
	*json.Decoder
}

// runChildRole returns only in the parent process.
func runChildRole() {
	role := os.Getenv(roleVariable)
	runRole := map[string]func(jsonPipe) error{roleNode: runNode, roleWorker: runWorker}[role]
	if runRole == nil {
		return
	}
	err := runRole(jsonPipe{json.NewEncoder(os.Stdout), json.NewDecoder(os.Stdin)})
	if !errors.Is(err, io.EOF) {
		log.Fatalf("wallet %s: %v", role, err)
	}
	os.Exit(0)
}

type childProcess struct {
	jsonPipe
	cmd *exec.Cmd
}

func startChild[Settings nodeSettings | workerSettings](role string, settings Settings) (*childProcess, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(executable)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stderr = os.Stderr
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	err = errors.Join(stdinErr, stdoutErr)
	if err != nil {
		return nil, err
	}
	err = procgroup.Start(cmd, procgroup.KillOnParentExit)
	if err != nil {
		return nil, err
	}
	child := &childProcess{jsonPipe{json.NewEncoder(stdin), json.NewDecoder(stdout)}, cmd}
	err = child.Encode(settings)
	if err != nil {
		child.kill()
		return nil, err
	}
	return child, nil
}

// kill accepts a child that is nil or has already been killed.
func (p *childProcess) kill() {
	if p != nil && p.cmd.ProcessState == nil {
		_ = procgroup.Kill(p.cmd.Process)
		_ = p.cmd.Wait()
	}
}

// freeze and resume ignore errors, since the next exchange detects a dead child.
func (p *childProcess) freeze() { _ = procgroup.Freeze(p.cmd.Process) }
func (p *childProcess) resume() { _ = procgroup.Resume(p.cmd.Process) }
