package linearizability

import (
	"context"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

const childArg = "register-process"

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != childArg {
		os.Setenv("GORACE", "halt_on_error=1") // or a race in a child would not fail the test
		m.Run()
	} else if err := procs.Serve(openRegister); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Register's one command is a swap. Each writes a new value and returns the old,
// so one that is lost, duplicated or reordered is detected.
type Register struct{ Value int64 }

func (r *Register) Apply(value int64) (old int64) {
	old = r.Value
	r.Value = value
	return old
}

// Request is a swap, or a read if Value is 0.
type Request struct {
	Value int64
	Key   string
	Stale bool
}

type server struct {
	ctx     context.Context
	replica *replica.Replica[Register, int64, int64]
}

func openRegister(ctx context.Context, config tomcast.Config, mode string) (io.Closer, error) {
	if mode == mixedRolesMode {
		configureMixedRoles(&config)
	}
	config.SnapshotBytes = 8 << 10
	r, err := replica.Open(config, new(Register))
	return server{ctx, r}, err
}

func (s server) Do(r Request, value *int64) (err error) {
	readValue := func(r *Register) { *value = r.Value }
	switch {
	case r.Value != 0:
		*value, err = s.replica.SubmitOnce(s.ctx, tomcast.Key{Name: r.Key}, r.Value)
		return err
	case r.Stale:
		return s.replica.ReadStale(readValue)
	}
	return s.replica.Read(s.ctx, readValue)
}

func (s server) WaitReady(procs.None, *procs.None) error { return s.replica.Node().WaitReady(s.ctx) }
func (s server) Close() error                            { return s.replica.Close() }

// unknownOutput is the output of a swap that had no response.
const unknownOutput = int64(-1)

var model = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		legal := output == state || output == unknownOutput
		if value := input.(Request).Value; value != 0 {
			return legal, value
		}
		return legal, state
	},
}
