package engine

import (
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/testutil"
)

// plannerCase changes a planner's inputs. An empty expectedMembers means no proposal.
type plannerCase struct {
	change          func(planner)
	expectedMembers string
}

func runPlannerCases(t *testing.T, newPlanner func() planner, plan func(planner) (viewProposal, bool), cases map[string]plannerCase) {
	t.Helper()
	for name, test := range cases {
		pl := newPlanner()
		if test.change != nil {
			test.change(pl)
		}
		proposal, ok := plan(pl)
		if !ok {
			proposal.members = nil
		}
		testutil.AssertEqual(t, name, formatVoters(proposal.members), test.expectedMembers)
	}
}

func holdDownNode3(pl planner) {
	pl.peers.get(3).speed.recordView(true, pl.now)
	pl.peers.get(3).speed.recordView(false, pl.now)
}

func TestPlanner_Bootstrap(t *testing.T) {
	newPlanner := func() planner {
		pl := newTestPlanner(1, wire.PhaseNoView, "123", "123")
		*pl.state = membership.State{Self: pl.state.Self}
		for _, id := range []clock.ProcessID{1, 2, 3} {
			status := pl.getStatus(id)
			status.Group = 0
			status.ConfiguredPeers = []clock.ProcessID{1, 2, 3}
			status.InitialDigest = &wire.StateDigest{Sum: 5}
		}
		return pl
	}
	runPlannerCases(t, newPlanner, planner.planBootstrap, map[string]plannerCase{
		"all are ready":         {nil, "123"},
		"one is down":           {func(pl planner) { pl.peers.get(3).up = false }, ""},
		"one has a group":       {func(pl planner) { pl.getStatus(3).Group = 7 }, ""},
		"peer lists differ":     {func(pl planner) { pl.getStatus(3).ConfiguredPeers[0] = 4 }, ""},
		"initial states differ": {func(pl planner) { pl.getStatus(3).InitialDigest.Sum++ }, ""},
		"a link is missing":     {func(pl planner) { pl.dropLink(2, 3) }, ""},
	})
}

func TestPlanner_Replacement(t *testing.T) {
	newPlanner := func() planner { return newTestPlanner(1, wire.PhaseNoView, "123", "123") }
	runPlannerCases(t, newPlanner, func(pl planner) (viewProposal, bool) { return pl.planReplacement(true) }, map[string]plannerCase{
		"all are available": {nil, "123"},
		"one is down":       {func(pl planner) { pl.peers.get(2).up = false }, "13"},
		"two are down":      {func(pl planner) { pl.peers.all = nil }, ""},
		"a link is missing": {func(pl planner) { pl.dropLink(2, 3) }, "12"},
		"one is wiped":      {func(pl planner) { pl.getStatus(2).Self.Store++ }, "13"},
		"one is stalled":    {func(pl planner) { pl.getStatus(2).Stall = wire.DiskStalled }, "13"},
		"one is held down":  {holdDownNode3, "12"},
		"a held-down node is needed": {func(pl planner) {
			holdDownNode3(pl)
			pl.peers.get(2).up = false
		}, "13"},
		"this node is stalled":     {func(pl planner) { pl.own.Stall = wire.DiskStalled }, ""},
		"another has a later view": {func(pl planner) { pl.getStatus(2).Installed.Counter++ }, ""},
	})
}

func TestPlanner_Admission(t *testing.T) {
	newPlanner := func() planner { return newTestPlanner(1, wire.PhaseActive, "12", "123") }
	runPlannerCases(t, newPlanner, planner.planReconfiguration, map[string]plannerCase{
		"caught up":             {nil, "123"},
		"not caught up":         {func(pl planner) { pl.getStatus(3).CaughtUp = false }, ""},
		"far behind":            {func(pl planner) { pl.own.Delivered.Bytes = 3 * testWindowBytes }, ""},
		"no link to a member":   {func(pl planner) { pl.dropLink(3, 2) }, ""},
		"held down":             {holdDownNode3, ""},
		"distant":               {func(pl planner) { pl.setRoundTrips(ms, 50*ms, 50*ms) }, ""},
		"voter change underway": {func(pl planner) { pl.metadata.VotersFinal = false }, ""},
		"a distant new store needs its vote": {func(pl planner) {
			pl.setRoundTrips(ms, 50*ms, 50*ms)
			pl.getStatus(3).Self.Store++
		}, "123"},
	})
}

func TestPlanner_WithoutStalledMember(t *testing.T) {
	newPlanner := func() planner { return newTestPlanner(1, wire.PhaseActive, "12", "123") }
	plan := func(pl planner) (viewProposal, bool) {
		return pl.planWithout(&pl.state.Installed, true, parseVoters("1"), 20*ms)
	}
	runPlannerCases(t, newPlanner, plan, map[string]plannerCase{
		"a faster follower replaces it": {nil, "13"},
		"the follower is as slow":       {func(pl planner) { pl.getStatus(3).Timing.PeakSync = 15 * ms }, ""},
		"the follower is down":          {func(pl planner) { pl.peers.get(3).up = false }, ""},
	})
}

func TestPlanner_FasterView(t *testing.T) {
	newPlanner := func() planner { return newTestPlanner(1, wire.PhaseActive, "123", "123") }
	runPlannerCases(t, newPlanner, planner.planFasterView, map[string]plannerCase{
		"equal links":          {func(pl planner) { pl.setRoundTrips(50*ms, 50*ms, 50*ms) }, ""},
		"one distant node":     {func(pl planner) { pl.setRoundTrips(70*ms, 130*ms, 180*ms) }, "12"},
		"this node is distant": {func(pl planner) { pl.setRoundTrips(130*ms, 180*ms, 70*ms) }, ""},
		"a gain of under 2 ms": {func(pl planner) { pl.setRoundTrips(ms/10, ms, ms) }, ""},
	})
}

// Nodes 1, 2 and 3 are in San Francisco, New York and Seoul.
func TestLatencyModel_ThreeCities(t *testing.T) {
	pl := newTestPlanner(1, wire.PhaseActive, "123", "123")
	pl.setRoundTrips(70*ms, 130*ms, 180*ms)
	model := pl.buildLatencyModel()
	for members, expectedTotal := range map[string]time.Duration{
		"123": (130 + 180 + 180) * ms,
		"12":  (70 + 70 + 200) * ms,
		"13":  (130 + 200 + 130) * ms,
		"23":  (250 + 180 + 180) * ms,
	} {
		testutil.AssertEqual(t, "mean latency of "+members, model.estimateMeanLatency(parseVoters(members)), expectedTotal/3)
	}
	testutil.AssertEqual(t, "fastest", formatVoters(model.findFastestMembers(parseVoters("123"), 2)), "12")
	pl.getStatus(2).Timing.TypicalSync = 100 * ms
	testutil.AssertEqual(t, "fastest with a slow disk", formatVoters(pl.buildLatencyModel().findFastestMembers(parseVoters("123"), 2)), "13")
}

func TestLatencyModel_ThresholdsHaveHysteresis(t *testing.T) {
	for without, expected := range map[time.Duration][2]bool{75 * ms: {true, true}, 76 * ms: {false, true}, 90 * ms: {false, true}, 91 * ms: {false, false}} {
		testutil.AssertEqual(t, "excluded and kept out", [2]bool{meetsChangeThreshold(without, 100*ms), meetsExclusionThreshold(without, 100*ms)}, expected)
	}
}
