//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/proccluster"
	"github.com/tomcast/tomcast/tomcast/client"
)

// topicInput appends payload if the topic's last index is ifLastIndex. Without a payload it reads the last message.
type topicInput struct {
	topic, payload string
	ifLastIndex    uint64
}

// topicHead is a topic's last message, and the state of topicModel.
type topicHead struct {
	index   uint64
	payload string
}

// topicOutput has what a read saw, an append's index, or a failed condition's actual index.
type topicOutput struct {
	topicHead
	isRejected bool
}

var topicModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) (partitions [][]porcupine.Operation) {
		byTopic := map[string][]porcupine.Operation{}
		for _, op := range history {
			topic := op.Input.(topicInput).topic
			byTopic[topic] = append(byTopic[topic], op)
		}
		for _, partition := range byTopic {
			partitions = append(partitions, partition)
		}
		return partitions
	},
	Init: func() any { return topicHead{} },
	Step: func(state, rawInput, rawOutput any) (bool, any) {
		head, input, output := state.(topicHead), rawInput.(topicInput), rawOutput.(topicOutput)
		switch {
		case input.payload == "":
			return output.topicHead == head, head
		case input.ifLastIndex != head.index:
			return output.isRejected && output.index == head.index, head
		}
		return !output.isRejected && output.index > head.index, topicHead{output.index, input.payload}
	},
}

func executeTopicInput(ctx context.Context, group *client.Client, input topicInput) (output topicOutput, err error) {
	topics := []string{input.topic}
	if input.payload == "" {
		for message, err := range group.Read(ctx, client.ReadOptions{Topics: topics, Last: new(uint64(1))}) {
			if err != nil {
				return output, err
			}
			output.topicHead = topicHead{message.Index, string(message.Payload)}
		}
		return output, nil
	}
	output.index, err = group.Send(ctx, []byte(input.payload), client.SendOptions{Topics: topics, IfLastIndex: &input.ifLastIndex})
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Code == client.ConditionFailed {
		return topicOutput{topicHead: topicHead{index: *failure.LastIndex}, isRejected: true}, nil
	}
	return output, err
}

// topicHistory records calls and returns by a counter, since real clocks may be too coarse to order them.
type topicHistory struct {
	clock, winCount, rejectionCount atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
}

// runWriter alternates reads and conditional appends, each starting at the next node, until isDone.
func (h *topicHistory) runWriter(ctx context.Context, writer int, clients []*client.Client, isDone *atomic.Bool) error {
	const maxOperations = 20_000
	var lastIndex uint64
	for step := 0; step < maxOperations && !isDone.Load(); step++ {
		input := topicInput{topic: fmt.Sprint("t", writer%2)}
		if step%2 == 1 {
			input.payload = fmt.Sprint(writer, "-", step)
			input.ifLastIndex = lastIndex
		}
		call := h.clock.Add(1)
		output, err := executeTopicInput(ctx, clients[(writer+step)%len(clients)], input)
		if err != nil {
			return err
		}
		op := porcupine.Operation{ClientId: writer, Input: input, Output: output, Call: call, Return: h.clock.Add(1)}
		h.mu.Lock()
		h.operations = append(h.operations, op)
		h.mu.Unlock()
		lastIndex = output.index
		if output.isRejected {
			h.rejectionCount.Add(1)
		} else if input.payload != "" {
			h.winCount.Add(1)
		}
		time.Sleep(5 * time.Millisecond) // limits the load, and so the length of the history
	}
	return nil
}

// newClientsByNode returns, for each node, a new client that tries that node first.
func newClientsByNode(c *proccluster.Cluster) (clients []*client.Client) {
	for first := range proccluster.Size {
		config := client.Config{Timeout: testutil.WaitTimeout}
		for offset := range proccluster.Size {
			config.Servers = append(config.Servers, c.HTTP[(first+offset)%proccluster.Size+1])
		}
		group, err := client.New(config)
		c.RequireNoError(err)
		c.Cleanup(group.Close)
		clients = append(clients, group)
	}
	return clients
}

func TestConditionalAppend_IsLinearizableWhileNodesAreKilled(t *testing.T) {
	t.Parallel()
	c := proccluster.New(t, "node").StartAll()
	var history topicHistory
	// A client stays with the node that last answered, so each round has new ones.
	for round, faultTarget := range []int{1, 2, 3, 1} {
		var writers sync.WaitGroup
		var isDone atomic.Bool
		stopWriters := func() {
			isDone.Store(true)
			writers.Wait()
		}
		defer stopWriters()
		clients := newClientsByNode(c)
		for writer := range 6 {
			writers.Go(func() { c.AssertNoError(history.runWriter(c.WaitContext(), 6*round+writer, clients, &isDone)) })
		}
		waitForWins := func() {
			expected := history.winCount.Load() + 10
			c.WaitUntil("appends succeed", func() bool { return history.winCount.Load() >= expected || t.Failed() })
		}
		waitForWins()
		c.Stop(faultTarget, os.Kill)
		waitForWins()
		if round == 2 {
			c.RequireNoError(os.RemoveAll(filepath.Join(c.Directory, "data", fmt.Sprint(faultTarget))))
		}
		c.Start(faultTarget)
		c.WaitHealthy(faultTarget)
		stopWriters()
	}
	t.Logf("%d operations, with %d appends and %d rejections", len(history.operations), history.winCount.Load(), history.rejectionCount.Load())
	c.AssertEqual("some conditions failed", history.rejectionCount.Load() > 0, true)
	c.AssertEqual("the check result", porcupine.CheckOperationsTimeout(topicModel, history.operations, testutil.WaitTimeout), porcupine.Ok)

	// The model must refuse a history in which a loser also won.
	for i, op := range history.operations {
		if op.Output.(topicOutput).isRejected {
			history.operations[i].Output = topicOutput{topicHead: topicHead{index: 1 << 60}}
			break
		}
	}
	c.AssertEqual("the check result on a changed history", porcupine.CheckOperations(topicModel, history.operations), false)
}
