package replica_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/replica/replicatest"
	"github.com/tomcast/tomcast/tomcast"
)

// The new release renames a field, and adds a command, a field of a command and fields of the state.
type (
	oldForum struct{ Posts []string }
	oldPost  struct{ Body string }
	newForum struct {
		Posts    []string
		MaxPosts int
		Tags     map[string]int
		Expiries replica.Timers[int]
	}
	newPost struct {
		Text string `replica:"Body"`
		Tag  string
	}
)

var (
	oldCommands replica.CommandSet[oldForum]
	oldAddPost  = oldCommands.Define("post", func(f *oldForum, _ replica.CommandInfo, post oldPost) (int, error) {
		f.Posts = append(f.Posts, post.Body)
		return len(f.Posts), nil
	})

	newCommands replica.CommandSet[newForum]
	newAddPost  = newCommands.Define("post", func(f *newForum, _ replica.CommandInfo, post newPost) (int, error) {
		f.Posts = append(f.Posts, post.Text)
		return len(f.Posts), nil
	})
	newPinPost = newCommands.Define("pin", ignoreCommand[newForum, struct{}])
)

func openOldForum(config tomcast.Config) (replicatest.Instance, error) {
	return oldCommands.Open(config, new(oldForum))
}

func openNewForum(config tomcast.Config) (replicatest.Instance, error) {
	return newCommands.Open(config, &newForum{MaxPosts: 100, Tags: map[string]int{}})
}

type forumCluster = replicatest.Cluster[replicatest.Instance]

func TestUpgrade_HoldsBackNewFeaturesUntilLastNode(t *testing.T) {
	replicatest.Run(t, openOldForum, func(t *testing.T, c *forumCluster) {
		check := testutil.Checker{TB: t}
		c.Upgrade(1, openNewForum)
		c.Upgrade(2, openNewForum)
		upgraded := c.Replica(1).(*replica.Service[newForum])
		_, err := upgraded.Submit(c.Context(), newAddPost, newPost{Text: "no new field"})
		check.RequireNoError(err)

		_, err = upgraded.SubmitOnce(check.ContextWithTimeout(time.Second), tomcast.Key{Name: "k"}, newAddPost, newPost{Tag: "new"})
		check.AssertErrorIs(err, tomcast.ErrNotSent, replica.ErrVersion)
		check.AssertContains(err, "node 3 cannot decode post.Tag")
		_, err = upgraded.Send(check.ContextWithTimeout(time.Second), newPinPost, struct{}{})
		check.AssertErrorIs(err, tomcast.ErrNotSent, replica.ErrVersion)

		submitted := make(chan error, 1)
		go func() {
			_, err := upgraded.Submit(c.Context(), newPinPost, struct{}{})
			submitted <- err
		}()
		synctest.Wait()
		check.AssertEqual("whether the command was sent early", len(submitted), 0)
		c.Upgrade(3, openNewForum)
		check.RequireNoError(<-submitted)

		c.Upgrade(3, openOldForum) // too late to roll back
		check.AssertErrorIs(c.WaitFailed(3), replica.ErrUndecodable)
	})
}

func TestUpgrade_HoldsBackCommandSentWithoutView(t *testing.T) {
	replicatest.Run(t, openOldForum, func(t *testing.T, c *forumCluster) {
		c.Partition(1)
		c.Upgrade(1, openNewForum)
		sent := make(chan error)
		go func() {
			_, err := c.Replica(1).(*replica.Service[newForum]).Send(testutil.ContextWithTimeout(t, 5*time.Second), newPinPost, struct{}{})
			sent <- err
		}()
		synctest.Wait()
		c.Heal()
		testutil.AssertErrorIs(t, <-sent, tomcast.ErrNotSent, replica.ErrVersion)
	})
}

func TestUpgrade_RollsBackUntilNewFeatureIsUsed(t *testing.T) {
	replicatest.Run(t, openOldForum, func(t *testing.T, c *forumCluster) {
		for _, id := range c.IDs() {
			c.Upgrade(id, openNewForum)
		}
		upgraded := c.Replica(1).(*replica.Service[newForum])
		for _, text := range []string{"in the snapshot", "in the log"} {
			testutil.RequireNoError(t, upgraded.Node().Checkpoint(c.Context()))
			_, err := upgraded.Submit(c.Context(), newAddPost, newPost{Text: text})
			testutil.RequireNoError(t, err)
		}
		for _, id := range c.IDs() {
			c.Upgrade(id, openOldForum)
		}
		count, err := c.Replica(1).(*replica.Service[oldForum]).Submit(c.Context(), oldAddPost, oldPost{})
		testutil.RequireNoError(t, err)
		testutil.AssertEqual(t, "the post count", count, 3)
	})
}

func TestUpgrade_BareObserverHoldsNothingBack(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		r := c.startReplica(1)
		config := c.Config(2)
		config.Observer = true
		config.Application = "replica"
		observer, err := tomcast.Open(config)
		c.RequireNoError(err)
		defer observer.Close()
		c.RequireNoError(observer.WaitReady(c.ctx))
		c.submit(r, addOne)
	})
}
