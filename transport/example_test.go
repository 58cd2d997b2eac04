package transport_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Three nodes run in one process. The group continues when one of them crashes.
func ExampleMemory() {
	network := transport.NewMemory()
	peers := map[clock.ProcessID]string{1: "a", 2: "b", 3: "c"}
	nodes := map[clock.ProcessID]*tomcast.Node{}
	for id := range peers {
		node, err := tomcast.Open(tomcast.Config{ID: id, Peers: peers, InMemory: true, Network: network})
		if err != nil {
			log.Fatal(err)
		}
		defer node.Close()
		nodes[id] = node
	}
	ctx := context.Background()
	for _, node := range nodes {
		if err := node.WaitReady(ctx); err != nil {
			log.Fatal(err)
		}
	}

	network.Crash("c")
	_, err := nodes[1].Multicast(ctx, []byte("hello"))
	fmt.Println("error:", err)
	// Output: error: <nil>
}

// Nodes that share a secret authenticate each other, and encrypt their links.
func ExampleNewSecret() {
	secret := transport.NewSecret() // generate it once, and give it to every node

	node, err := tomcast.Open(tomcast.Config{
		ID:       1,
		Peers:    map[clock.ProcessID]string{1: "127.0.0.1:0"},
		InMemory: true,
		Secret:   []byte(secret),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	fmt.Println(len(secret) >= transport.MinSecretLength)
	// Output: true
}
