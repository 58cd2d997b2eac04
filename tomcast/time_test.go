package tomcast_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

// alarmClock is an application whose messages each set a deadline, one second later.
type alarmClock struct {
	*tomcast.Node
	mu       sync.Mutex
	deadline time.Time
	index    uint64
	firings  []string
	firedAt  time.Time
}

func openAlarmClock(c *memcluster.Cluster, id clock.ProcessID, clockError time.Duration, modify ...func(*tomcast.Config)) *alarmClock {
	a, config := new(alarmClock), c.Config(id)
	nodeaccess.GetOptions(&config).Now = func() time.Time { return time.Now().Add(clockError) }
	config.Deliver = func(m tomcast.Message) {
		a.deadline = m.GroupTime.Add(time.Second)
		a.index = m.Index
	}
	config.NextDeadline = func() time.Time { return a.deadline }
	config.OnTimer = func(now time.Time) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.firings = append(a.firings, fmt.Sprint(a.index, now))
		a.firedAt = time.Now()
		a.deadline = time.Time{}
	}
	for _, option := range modify {
		option(&config)
	}
	var err error
	a.Node, err = tomcast.Open(config)
	c.RequireNoError(err)
	return a
}

func (a *alarmClock) waitForFirings(c *memcluster.Cluster, count int) (firings []string, firedAt time.Time) {
	c.WaitUntil("the timer runs", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		firings, firedAt = slices.Clone(a.firings), a.firedAt
		return len(firings) >= count
	})
	return firings, firedAt
}

func (a *alarmClock) countEntries() uint64 {
	return nodeaccess.GetInternals(a.Node).Driver.Report().Delivered.Entries
}

func TestTimer_RunsOnceOnTimeEverywhereDespiteAWrongClock(t *testing.T) {
	for wrongID := clock.ProcessID(1); wrongID <= 3; wrongID++ {
		for _, clockError := range []time.Duration{time.Hour, -time.Hour} {
			memcluster.Run(t, 3, func(c *memcluster.Cluster) {
				c.Network.SetDelay(time.Millisecond)
				nodes := map[clock.ProcessID]*alarmClock{}
				for id := range c.Peers {
					nodes[id] = openAlarmClock(c, id, map[clock.ProcessID]time.Duration{wrongID: clockError}[id])
					defer nodes[id].Close()
				}
				sender := nodes[wrongID]
				c.RequireNoError(sender.WaitReady(c.WaitContext()))
				sentAt := time.Now()
				_, err := sender.Multicast(c.WaitContext(), nil)
				c.RequireNoError(err)
				entriesBefore := sender.countEntries()
				expected, _ := sender.waitForFirings(c, 1)
				time.Sleep(time.Minute)
				for id, node := range nodes {
					firings, firedAt := node.waitForFirings(c, 1)
					c.AssertEqual("firings", firings, expected)
					if lateness := firedAt.Sub(sentAt) - time.Second; lateness < 0 || lateness > 10*time.Millisecond {
						c.Errorf("node %d ran the timer %v after its deadline", id, lateness)
					}
				}
				c.AssertEqual("entries for the timer", sender.countEntries()-entriesBefore, 1)
			})
		}
	}
}

func TestGroupTime_AdvancesWhileNoMajorityOfClocksAgrees(t *testing.T) {
	memcluster.Run(t, 3, func(c *memcluster.Cluster) {
		fast, correct, third := openAlarmClock(c, 1, time.Hour), openAlarmClock(c, 2, 0), openAlarmClock(c, 3, 0)
		defer correct.Close()
		_, err := fast.Multicast(c.WaitContext(), nil)
		c.RequireNoError(err)
		fast.waitForFirings(c, 1)
		c.RequireNoError(errors.Join(third.Close(), fast.Close()))
		fast = openAlarmClock(c, 1, time.Hour) // it has never received the third node's clock
		defer fast.Close()
		_, err = fast.Multicast(c.WaitContext(), nil)
		c.RequireNoError(err)
		correct.waitForFirings(c, 2)
		if skew := time.Since(fast.Status().GroupTime); skew < 0 || skew > time.Second {
			c.Errorf("group time is %v behind", skew)
		}
	})
}

func TestRetainAge_DropsOnlyExpiredMessages(t *testing.T) {
	memcluster.Run(t, 1, func(c *memcluster.Cluster) {
		const age = 80 * time.Second
		node := openAlarmClock(c, 1, 0, func(config *tomcast.Config) { config.RetainAge = age })
		defer node.Close()
		var sentAt []time.Time
		for range 40 {
			time.Sleep(5 * time.Second)
			sentAt = append(sentAt, time.Now())
			_, err := node.Multicast(c.WaitContext(), nil)
			c.RequireNoError(err)
			if dropped := node.Status().Dropped; dropped > 0 && time.Since(sentAt[dropped-1]) < age {
				c.Errorf("message %d was dropped after %v", dropped, time.Since(sentAt[dropped-1]))
			} else if oldest := time.Since(sentAt[dropped]); oldest > age*4/3 {
				c.Errorf("message %d is kept after %v", dropped+1, oldest)
			}
		}
		index, err := node.IndexAtTime(sentAt[34].Add(-time.Second))
		c.RequireNoError(err)
		c.AssertEqual("the index before the 35th message", index, 34)
		_, err = node.IndexAtTime(sentAt[0])
		c.AssertEqual("the index to resume after", testutil.RequireErrorAs[*tomcast.DroppedError](c, err).Resume, node.Status().Dropped)
		c.WaitUntil("an idle group drops the rest", func() bool { return node.Status().Dropped == 40 })
	})
}

func TestKey_ReportsConflictIndexAndInvalidTTL(t *testing.T) {
	memcluster.Run(t, 1, func(c *memcluster.Cluster) {
		node := openAlarmClock(c, 1, 0)
		defer node.Close()
		key := tomcast.Key{Name: "order", TTL: tomcast.MaxKeyTTL}
		receipt, err := node.MulticastBatch(c.WaitContext(), key, []byte("a"))
		c.RequireNoError(err)
		_, err = node.MulticastBatch(c.WaitContext(), key, []byte("b"))
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrKeyConflict)
		c.AssertEqual("index of the first use", testutil.RequireErrorAs[*tomcast.KeyConflictError](c, err).Index, receipt.Index)
		key.TTL += time.Second
		_, err = node.MulticastBatch(c.WaitContext(), key, []byte("a"))
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrTooLarge)
		c.AssertEqual("keys held", node.Status().Keys, 1)
	})
}

func TestFindNodeLacking_SeesNonVotersThroughTheVoters(t *testing.T) {
	memcluster.Run(t, 1, func(c *memcluster.Cluster) {
		open := func(id clock.ProcessID, capabilities ...uint64) *alarmClock {
			node := openAlarmClock(c, id, 0, func(config *tomcast.Config) {
				nodeaccess.GetOptions(config).Capabilities = capabilities
				config.NonVoter = id > 1
			})
			c.RequireNoError(node.WaitReady(c.WaitContext()))
			return node
		}
		voter, upgraded, old := open(1, 1, 2), open(2, 1, 2), open(3, 1)
		defer voter.Close()
		defer upgraded.Close()
		findLacking := nodeaccess.GetInternals(upgraded.Node).FindNodeLacking
		c.AssertEqual("node lacking 2, at the voter", nodeaccess.GetInternals(voter.Node).FindNodeLacking([]uint64{1, 2}), 3)
		c.WaitUntil("the non-voter hears of it", func() bool { return findLacking([]uint64{2}) != 0 })
		c.AssertEqual("node lacking 1", findLacking([]uint64{1}), 0)
		c.RequireNoError(old.Close())
		c.WaitUntil("no node lacks it", func() bool { return findLacking([]uint64{2}) == 0 })
	})
}
