package procs

import (
	"context"

	"github.com/tomcast/tomcast/clock"
)

// Freeze pauses or resumes a process's network. Windows has no SIGSTOP, and peers cannot
// detect the difference.
func (g *Group) Freeze(ctx context.Context, id clock.ProcessID, frozen bool) error {
	return g.SetNetworkPaused(ctx, id, frozen)
}
