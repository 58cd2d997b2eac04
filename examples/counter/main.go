// Counter runs three replicas in one process. Real ones each have a machine and a Dir.
package main

import (
	"context"
	"fmt"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

type Counter struct{ Total int }

func (c *Counter) Apply(n int) int {
	c.Total += n
	return c.Total
}

func main() {
	peers := map[clock.ProcessID]string{1: "a", 2: "b", 3: "c"}
	network := transport.NewMemory()
	var replicas []*replica.Replica[Counter, int, int]
	for id := range peers {
		r, err := replica.Open(tomcast.Config{ID: id, Peers: peers, InMemory: true, Network: network}, &Counter{})
		if err != nil {
			panic(err)
		}
		defer r.Close()
		replicas = append(replicas, r)
	}
	for _, r := range replicas { // any replica accepts commands
		total, err := r.Submit(context.Background(), 10)
		if err != nil {
			panic(err)
		}
		fmt.Println(total) // 10, 20, 30
	}
}
