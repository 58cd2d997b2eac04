//go:build unix

package procs

import (
	"context"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/procgroup"
)

// Freeze sends SIGSTOP to a process if frozen is true, and SIGCONT otherwise.
func (g *Group) Freeze(_ context.Context, id clock.ProcessID, frozen bool) error {
	if frozen {
		return wrapProcessError(id, procgroup.Freeze(g.child(id).process))
	}
	return wrapProcessError(id, procgroup.Resume(g.child(id).process))
}
