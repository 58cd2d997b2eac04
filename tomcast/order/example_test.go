package order_test

import (
	"fmt"
	"log"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast/order"
)

// Two sites issue an update each before receiving the other's, and still
// deliver them in one order.
func Example() {
	members := []clock.ProcessID{1, 2}
	var sites [2]*order.Core[string]
	for i, id := range members {
		core, err := order.New[string](order.Config{Self: id, Members: members, Rule: order.PostDated()})
		if err != nil {
			log.Fatal(err)
		}
		sites[i] = core
	}
	sites[1].Issue("add 1% interest")
	sites[0].Issue("deposit $100")

	for busy := true; busy; {
		busy = false
		for i, site := range sites {
			if m, ok := site.Send(); ok {
				busy = true
				if err := sites[1-i].Receive(m); err != nil {
					log.Fatal(err)
				}
			}
		}
	}
	for i, site := range sites {
		for u, ok := site.Deliver(); ok; u, ok = site.Deliver() {
			fmt.Printf("P%d delivers %v: %s\n", members[i], u.Timestamp, u.Body)
		}
	}
	// Output:
	// P1 delivers 1.1: deposit $100
	// P1 delivers 1.2: add 1% interest
	// P2 delivers 1.1: deposit $100
	// P2 delivers 1.2: add 1% interest
}

// A process withholds its ack while an earlier update of its own is undelivered.
func ExampleThreeConditions() {
	situation := order.Situation{Self: 1, Update: clock.Timestamp{Time: 2, Process: 2}}
	fmt.Println("no own update:", order.ThreeConditions(situation))

	situation.OwnPending = clock.Timestamp{Time: 3, Process: 1}
	fmt.Println("a later own update:", order.ThreeConditions(situation))

	situation.OwnPending = clock.Timestamp{Time: 2, Process: 1}
	fmt.Println("an earlier own update:", order.ThreeConditions(situation))

	situation.OwnPending = clock.Timestamp{}
	situation.WasWithheld = true
	fmt.Println("after its delivery:", order.ThreeConditions(situation))
	// Output:
	// no own update: condition 1
	// a later own update: condition 2
	// an earlier own update: held
	// after its delivery: condition 3
}

// Standing reports why the head of the hold-back queue cannot be delivered.
func ExampleCore_Standing() {
	core, err := order.New[string](order.Config{Self: 1, Members: []clock.ProcessID{1, 2}, Rule: order.PostDated()})
	if err != nil {
		log.Fatal(err)
	}
	core.Issue("deposit $100")
	core.Send() // the message never reaches process 2
	fmt.Println(core.Standing(0))
	// Output: 1.1 waits: no ack from P2 yet
}
