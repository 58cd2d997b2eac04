package tomcast_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// boundNetwork is TCP with a listener that is already bound, so that no other
// process can take its port.
type boundNetwork struct {
	transport.TCP
	listener net.Listener
}

func (b boundNetwork) Listen(string) (net.Listener, error) { return b.listener, nil }

// runTCPCluster runs a test on loopback, in real time.
func runTCPCluster(t *testing.T, size int, test func(*cluster)) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	c := newCluster(memcluster.New(t))
	listeners := map[processID]net.Listener{}
	for i := range processID(size) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		c.RequireNoError(err)
		listeners[i+1] = l
		c.Peers[i+1] = l.Addr().String()
	}
	c.idle.Store(true)
	c.addOptions(func(config *tomcast.Config) {
		config.Network, config.Timeout = boundNetwork{listener: listeners[config.ID]}, 2*time.Second
	})
	defer func() {
		c.shutDown()
		for _, l := range listeners {
			c.AssertErrorIs(l.Close(), net.ErrClosed)
		}
	}()
	test(c)
}

// sendFromAllNodes has four goroutines on each node send at once: two wait
// for each delivery, and two only queue. The history checker checks the order.
func sendFromAllNodes(c *cluster, messageCount int) {
	start := c.commit(1, 1)
	var senders sync.WaitGroup
	for _, n := range c.nodes {
		for range 2 {
			senders.Go(func() {
				sender := n.client()
				for range messageCount {
					_, err := sender.transfer(testutil.WaitTimeout)
					c.AssertNoError(err)
				}
			})
			senders.Go(func() {
				sender := n.client()
				waits := make([]func() (tomcast.Receipt, error), 4*messageCount)
				for i := range waits {
					_, waits[i] = sender.sendAsync()
				}
				for _, wait := range waits {
					_, err := wait()
					c.AssertNoError(err)
				}
			})
		}
	}
	senders.Wait()
	for _, n := range c.nodes {
		c.RequireNoError(n.Barrier(c.WaitContext()))
		c.AssertEqual("messages delivered", n.index()-start, 10*messageCount*len(c.nodes))
	}
}

func TestMulticast_OverTCPDeliversTotalOrderWithoutLeaks(t *testing.T) {
	for _, size := range []int{1, 2, 3, 5, 9} {
		for _, held := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d nodes, held %v", size, held), func(t *testing.T) {
				runTCPCluster(t, size, func(c *cluster) {
					c.addOptions(withInMemory, func(config *tomcast.Config) { config.HeldAcks = held })
					c.startAll()
					sendFromAllNodes(c, 45/size)
				})
			})
		}
	}
}

func TestMulticast_OverTLSAndDisksDeliversTotalOrder(t *testing.T) {
	runTCPCluster(t, 3, func(c *cluster) {
		secret := []byte(transport.NewSecret())
		c.UseDirectories()
		c.addOptions(func(config *tomcast.Config) { config.Secret = secret })
		c.startAll()
		sendFromAllNodes(c, 10)
	})
}

var ackRules = map[string]option{"post-dated": func(*tomcast.Config) {}, "held": withHeldAcks}

func TestMulticast_PreservesCausalOrder(t *testing.T) {
	runClusterVariants(t, 3, ackRules, func(c *cluster, acks option) {
		c.idle.Store(true)
		c.addOptions(acks)
		var order []string
		c.open(3, beforeDeliver(func(m tomcast.Message) { order = append(order, string(m.Payload)) }))
		c.startAll()
		c.DelayLink(1, 3, 200*time.Millisecond)
		question := c.nodes[1].index() + 1
		_, err := c.nodes[1].Send(c.WaitContext(), []byte("question"))
		c.RequireNoError(err)
		c.waitApplied(question, 2)
		answer, err := c.nodes[2].Multicast(c.WaitContext(), []byte("answer"))
		c.RequireNoError(err)
		c.waitApplied(answer.Index, 3)
		c.AssertEqual("the order at node 3", order[question-1:], "[question answer]")
	})
}

func TestMulticastBatch_DeliversContiguously(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		var senders sync.WaitGroup
		for _, n := range c.nodes {
			senders.Go(func() {
				sender := n.client()
				payloads := [][]byte{sender.payload(), sender.payload(), sender.payload()}
				receipt, err := n.MulticastBatch(c.WaitContext(), tomcast.Key{}, payloads...)
				for _, payload := range payloads {
					c.checkReceipt(payload, receipt, err)
					receipt.Index++
				}
				c.AssertNoError(err)
			})
		}
		senders.Wait()
	})
}

func TestSend_CopiesPayload(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.start(1, 2)
		payload := c.nodes[1].client().payload()
		original := bytes.Clone(payload)
		pending, err := c.nodes[1].Send(c.WaitContext(), payload)
		c.RequireNoError(err)
		clear(payload)
		c.start(3)
		receipt, err := pending.Wait(c.WaitContext())
		c.RequireNoError(err)
		c.checkReceipt(original, receipt, nil)
	})
}

func TestMulticast_StoresEmptyAndMaximumPayloads(t *testing.T) {
	runCluster(t, 2, func(c *cluster) {
		c.idle.Store(true)
		c.UseDirectories()
		c.startAll()
		largest := make([]byte, tomcast.MaxPayload)
		copy(largest[len(largest)-7:], "the end")
		payloads := [][]byte{nil, largest, {}}
		start := c.nodes[1].index()
		for _, payload := range payloads {
			_, err := c.nodes[1].Multicast(c.WaitContext(), payload)
			c.RequireNoError(err)
		}
		c.waitApplied(start+3, 2)
		c.stop(2)
		history := c.open(2).History(start)
		for _, payload := range payloads {
			m, err := history.Next()
			c.RequireNoError(err)
			if !bytes.Equal(m.Payload, payload) {
				c.Errorf("sent %d bytes, but read %d different bytes", len(payload), len(m.Payload))
			}
		}
		c.waitForView(1, 2)
	})
}

func TestMulticast_RejectsInvalidInputImmediately(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		n := c.open(1) // no view, so a call that waited would advance the clock
		start := time.Now()
		tooLarge := make([]byte, tomcast.MaxPayload+1)
		_, err := n.Multicast(c.WaitContext(), tooLarge)
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrTooLarge)
		c.AssertContains(err, "16777217", "16777216")
		_, err = n.Send(c.WaitContext(), tooLarge)
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrTooLarge)
		for _, batch := range [][][]byte{{tooLarge[1:], {0}}, make([][]byte, tomcast.MaxBatch+1)} {
			_, err = n.MulticastBatch(c.WaitContext(), tomcast.Key{}, batch...)
			c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrTooLarge)
		}
		_, err = n.MulticastBatch(c.WaitContext(), tomcast.Key{})
		c.AssertErrorIs(err, tomcast.ErrNotSent)
		_, err = n.Send(c.ContextWithTimeout(0), nil)
		c.AssertErrorIs(err, tomcast.ErrNotSent, context.DeadlineExceeded)
		c.AssertEqual("elapsed time", time.Since(start), "0s")
		c.idle.Store(true)
		c.startAll()
		c.AssertEqual("messages delivered", n.index(), 3)
	})
}
