package replica_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

type Stock struct{ Left map[string]int }

type Take struct {
	Item  string
	Count int
}

func (s *Stock) Apply(t Take) (ok bool) {
	if s.Left[t.Item] < t.Count {
		return false
	}
	s.Left[t.Item] -= t.Count
	return true
}

// Three replicas in one process share a stock of nuts.
func Example() {
	ctx := context.Background()
	network := transport.NewMemory()
	peers := map[clock.ProcessID]string{1: "a", 2: "b", 3: "c"}
	replicas := map[clock.ProcessID]*replica.Replica[Stock, Take, bool]{}
	for id := range peers {
		config := tomcast.Config{ID: id, Peers: peers, InMemory: true, Network: network}
		r, err := replica.Open(config, &Stock{Left: map[string]int{"nut": 100}})
		if err != nil {
			log.Fatal(err)
		}
		defer r.Close()
		replicas[id] = r
	}

	fmt.Println(replicas[1].Submit(ctx, Take{"nut", 80}))
	fmt.Println(replicas[2].Submit(ctx, Take{"nut", 80}))
	err := replicas[3].Read(ctx, func(s *Stock) { fmt.Println(s.Left["nut"], "left") })
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// true <nil>
	// false <nil>
	// 20 left
}

// A retry with the same key returns the first result, and is not applied again.
func ExampleReplica_SubmitOnce() {
	config := tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()}
	r, err := replica.Open(config, &Stock{Left: map[string]int{"nut": 100}})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	for range 2 {
		fmt.Println(r.SubmitOnce(context.Background(), tomcast.Key{Name: "order-17"}, Take{"nut", 80}))
	}
	// Output:
	// true <nil>
	// true <nil>
}

func ExampleOrderedMap() {
	var deadlines replica.OrderedMap[int, string]
	deadlines.Set(30, "report")
	deadlines.Set(10, "backup")
	deadlines.Set(20, "invoice")

	for deadline, job := range deadlines.All() {
		if deadline > 20 {
			break
		}
		fmt.Println(job, "is due")
		deadlines.Delete(deadline)
	}
	fmt.Println(deadlines.Len(), "left")
	// Output:
	// backup is due
	// invoice is due
	// 1 left
}
