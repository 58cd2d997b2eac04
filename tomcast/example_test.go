package tomcast_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Any node sends, and every node delivers the same messages at the same indexes.
// These three share a process. Real nodes each set Dir, and use TCP addresses.
func Example() {
	ctx := context.Background()
	network := transport.NewMemory()
	peers := map[clock.ProcessID]string{1: "a", 2: "b", 3: "c"}
	nodes := map[clock.ProcessID]*tomcast.Node{}
	delivered := map[clock.ProcessID]chan string{}
	for id := range peers {
		messages := make(chan string, 2)
		node, err := tomcast.Open(tomcast.Config{
			ID: id, Peers: peers, InMemory: true, Network: network,
			Deliver: func(m tomcast.Message) { messages <- fmt.Sprintf("%d=%s", m.Index, m.Payload) },
		})
		if err != nil {
			log.Fatal(err)
		}
		defer node.Close()
		nodes[id] = node
		delivered[id] = messages
	}

	if _, err := nodes[1].Multicast(ctx, []byte("deposit")); err != nil {
		log.Fatal(err)
	}
	if _, err := nodes[2].Multicast(ctx, []byte("interest")); err != nil {
		log.Fatal(err)
	}
	for _, id := range []clock.ProcessID{1, 2, 3} {
		fmt.Println("node", id, "delivered", <-delivered[id], <-delivered[id])
	}
	// Output:
	// node 1 delivered 1=deposit 2=interest
	// node 2 delivered 1=deposit 2=interest
	// node 3 delivered 1=deposit 2=interest
}

// openSingleNode returns a group of one node that stores nothing on disk.
func openSingleNode() *tomcast.Node {
	node, err := tomcast.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	return node
}

// Send pipelines messages: it queues each without waiting for the previous one.
func ExampleNode_Send() {
	ctx := context.Background()
	node := openSingleNode()
	defer node.Close()

	var outstanding []tomcast.Pending
	for _, payload := range []string{"a", "b", "c"} {
		pending, err := node.Send(ctx, []byte(payload))
		if err != nil {
			log.Fatal(err)
		}
		outstanding = append(outstanding, pending)
	}
	for _, pending := range outstanding {
		receipt, err := pending.Wait(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("delivered at index", receipt.Index)
	}
	// Output:
	// delivered at index 1
	// delivered at index 2
	// delivered at index 3
}

// A retry with the same key delivers nothing, and returns the first receipt.
func ExampleNode_MulticastBatch() {
	node := openSingleNode()
	defer node.Close()

	for range 2 {
		receipt, err := node.MulticastBatch(context.Background(), tomcast.Key{Name: "order-17"}, []byte("debit"), []byte("credit"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("first index:", receipt.Index, "repeat:", receipt.Repeat)
	}
	// Output:
	// first index: 1 repeat: false
	// first index: 1 repeat: true
}

// An error says both whether the message may have been delivered, and why the call failed.
func ExampleNode_Multicast_errors() {
	node := openSingleNode()
	defer node.Close()

	_, err := node.Multicast(context.Background(), make([]byte, tomcast.MaxPayload+1))
	fmt.Println("not sent:", errors.Is(err, tomcast.ErrNotSent))
	fmt.Println("too large:", errors.Is(err, tomcast.ErrTooLarge))
	// Output:
	// not sent: true
	// too large: true
}

// History reads the retained messages after an index.
func ExampleNode_History() {
	node := openSingleNode()
	defer node.Close()
	for _, payload := range []string{"a", "b", "c"} {
		if _, err := node.Multicast(context.Background(), []byte(payload)); err != nil {
			log.Fatal(err)
		}
	}

	reader := node.History(1)
	for {
		m, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break // reader.Wait would block until there is another message
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(m.Index, string(m.Payload))
	}
	// Output:
	// 2 b
	// 3 c
}
