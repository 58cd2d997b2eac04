// Package membership holds the rules for changing who is in the group: epochs,
// voter sets, views, and the choice of the entries that a new view inherits. It
// has no I/O, clock or mutable state.
package membership

import (
	"cmp"
	"fmt"

	"github.com/tomcast/tomcast/internal/codec"
)

// Epoch identifies one attempt at a view, like a Paxos ballot. The proposer's
// store ID distinguishes a proposer on a wiped disk from its predecessor.
type Epoch struct {
	Counter  uint64
	Proposer Voter
}

// Compare orders epochs. The zero epoch is below all others.
func (e Epoch) Compare(other Epoch) int {
	return cmp.Or(cmp.Compare(e.Counter, other.Counter), e.Proposer.Compare(other.Proposer))
}

// After reports whether e is the higher epoch.
func (e Epoch) After(other Epoch) bool { return e.Compare(other) > 0 }

func (e Epoch) String() string { return fmt.Sprintf("%d/%d", e.Counter, e.Proposer.Process) }

// Code implements [codec.Value].
func (e *Epoch) Code(c *codec.Coder) {
	codec.Uint(c, &e.Counter)
	e.Proposer.Code(c)
}
