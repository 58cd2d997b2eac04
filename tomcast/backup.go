package tomcast

import (
	"errors"
	"fmt"
	"io"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// Backup writes a consistent copy of all that the node keeps, while it runs, and
// returns the last index in it.
func (n *Node) Backup(w io.Writer) (index uint64, err error) {
	if err := n.Err(); err != nil {
		return 0, err
	}
	report := n.driver.Report()
	if !report.Ready && (report.Installed == membership.Epoch{} || report.Donor != 0) {
		return 0, fmt.Errorf("%w, and has yet to catch up with its group: back up another", ErrNoView)
	}
	return n.driver.Backup(w)
}

// Recover makes a running node the only voter of a new group, as the function
// [Recover] does for a directory. It is for an in-memory node, which would lose
// its history by stopping.
func (n *Node) Recover() (err error) {
	n.driver.Step(func(e *engine.Engine) { err = e.Recover() })
	return errors.Join(err, n.Err())
}
