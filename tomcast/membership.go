package tomcast

import (
	"context"
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// RemoveMember takes a voter, live or dead, out of the voter set, and returns once
// every member knows. A live one stops with [ErrRemoved]. Adding needs no call:
// an empty node that finds the group joins it.
func (n *Node) RemoveMember(ctx context.Context, id clock.ProcessID) error {
	if err := n.waitUntilSendable(ctx, 0); err != nil {
		return err
	}
	report := n.driver.Report()
	voter, isVoter := report.View.Voters.Find(id)
	if !isVoter {
		return driver.NewNotSentError(fmt.Errorf("%w: node %d is not among the voters %v", ErrMembership, id, report.View.Voters.Processes()))
	}
	remaining := report.View.Voters.Without(id)
	if len(remaining) > 0 && !remaining.HasMajorityIn(findHealthyVoters(&report)) {
		return driver.NewNotSentError(fmt.Errorf("%w: without node %d, most of %v would be down: first remove or restart those that are",
			ErrMembership, id, remaining.Processes()))
	}
	_, err := n.orderEntry(ctx, engine.Proposal{Kind: history.Removal, Body: codec.Encode(&voter)})
	if err == nil {
		err = n.waitForRemoval(ctx, voter)
	}
	if id == n.cfg.ID && errors.Is(err, ErrRemoved) {
		return nil
	}
	return err
}

func (n *Node) waitForRemoval(ctx context.Context, voter membership.Voter) error {
	err := n.waitUntil(ctx, &n.driver.Changed, func() bool {
		report := n.driver.Report()
		return report.VotersFinal && !report.View.Voters.Has(voter)
	})
	if err != nil {
		return driver.NewUnknownError(n.wrapWithWaitReason(ctx, err))
	}
	return nil
}
