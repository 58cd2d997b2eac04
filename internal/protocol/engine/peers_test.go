package engine

import (
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestPeerTable_Reaches(t *testing.T) {
	for name, change := range map[string]func(*peer){
		"link down":   func(p *peer) { p.up = false },
		"no status":   func(p *peer) { p.status = nil },
		"forked":      func(p *peer) { p.forked = true },
		"other group": func(p *peer) { p.status.Group++ },
		"other store": func(p *peer) { p.status.Self.Store++ },
		"leaving":     func(p *peer) { p.status.Leaving = true },
		"starting":    func(p *peer) { p.status.Starting = true },
		"non-voter":   func(p *peer) { p.status.Mode = wire.ModeNonVoter },
	} {
		table := newTestPlanner(1, wire.PhaseNoView, "123", "123").peers
		change(table.get(2))
		testutil.AssertEqual(t, name, formatVoters(parseVoters("1234").Filter(table.reaches)), "13")
	}
}

func TestPeerTable_FindLargestClique(t *testing.T) {
	for expected, droppedLinks := range map[string][][2]clock.ProcessID{
		"12345": nil,
		"1245":  {{3, 2}}, // one direction is enough, and the lower ID wins the tie
		"1345":  {{2, 3}, {2, 4}},
		"2345":  {{2, 1}, {3, 1}},
	} {
		pl := newTestPlanner(1, wire.PhaseNoView, "12345", "12345")
		for _, link := range droppedLinks {
			pl.dropLink(link[0], link[1])
		}
		testutil.AssertEqual(t, "clique", formatVoters(pl.peers.findLargestClique(parseVoters("12345"))), expected)
	}
}

func TestPeerTable_UsesLongerTimeoutOfLink(t *testing.T) {
	for peerTimeout, expectedTicks := range map[time.Duration]int{testTimeout / 2: 11, 2 * testTimeout: 21} {
		var table peerTable
		table.connect(2, 2, peerTimeout, 0)
		tickCount := 1
		for tickCount < 100 && table.tick(testTimeout) == nil {
			tickCount++
		}
		testutil.AssertEqual(t, "ticks until the timeout", tickCount, expectedTicks)
	}
}

func TestPeerTable_ExpiresDisconnectedPeers(t *testing.T) {
	var table peerTable
	table.getOrAdd(2).status = &wire.Status{Mode: wire.ModeVoter}
	table.getOrAdd(3).status = &wire.Status{Mode: wire.ModeNonVoter}
	table.tick(testTimeout)
	testutil.AssertEqual(t, "voter and non-voter kept", []bool{table.get(2) != nil, table.get(3) != nil}, []bool{true, false})
	for range peerExpiryTicks {
		table.tick(testTimeout)
	}
	testutil.AssertEqual(t, "peer count", len(table.all), 0)
}

func TestPeerSpeed_RoundTripExcludesEchoDelayAndOwnPause(t *testing.T) {
	var local, remote peerSpeed
	remote.recordHeartbeat(&wire.Status{Timing: wire.Timing{SentAt: 100 * ms}}, 5000*ms, 50*ms)
	reply := &wire.Status{EchoSentAt: remote.takeEcho(5030 * ms)}
	testutil.AssertEqual(t, "second echo", remote.takeEcho(5040*ms), 0*ms)

	paused := local
	local.recordHeartbeat(reply, 138*ms, 50*ms)
	testutil.AssertEqual(t, "round trip", local.roundTrip(), 8*ms)
	paused.discardPendingSamples(900 * ms)
	paused.recordHeartbeat(reply, 901*ms, 50*ms)
	testutil.AssertEqual(t, "round trip across a pause", paused.roundTrip(), 0*ms)
}

func TestPeerSpeed_HoldDownDoublesUpToLimit(t *testing.T) {
	var speed peerSpeed
	now := time.Second
	for _, seconds := range []time.Duration{2, 4, 8, 16, 32, 64, 64} {
		speed.recordView(true, now)
		speed.recordView(false, now)
		now += seconds * time.Second
		testutil.AssertEqual(t, "held down before and at the end", []bool{speed.isHeldDown(now - 1), speed.isHeldDown(now)}, []bool{true, false})
	}
	speed.recordSlowness(ExcludedSlowDisk, now)
	testutil.AssertEqual(t, "held down after new slowness", speed.isHeldDown(now+time.Minute), true)

	speed.recordView(true, now)
	speed.recordView(false, now+exclusionResetTime+1)
	testutil.AssertEqual(t, "exclusions after a long membership", speed.exclusionCount, 1)
}
