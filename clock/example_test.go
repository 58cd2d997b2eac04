package clock_test

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
)

// A message is received at a later time than it was sent, whatever the receiver's clock read.
func ExampleClock() {
	var sender, receiver clock.Clock
	sender.Tick() // a local event
	sent := sender.Tick()
	received := receiver.Receive(sent)
	fmt.Println("sent at", clock.Timestamp{Time: sent, Process: 1})
	fmt.Println("received at", clock.Timestamp{Time: received, Process: 2})
	// Output:
	// sent at 2.1
	// received at 3.2
}

// Timestamps sort by time and then by process ID. The text is not a decimal fraction.
func ExampleTimestamp_Compare() {
	timestamps := []clock.Timestamp{{Time: 3, Process: 10}, {Time: 3, Process: 2}, {Time: 1, Process: 7}}
	slices.SortFunc(timestamps, clock.Timestamp.Compare)
	fmt.Println(timestamps)
	// Output: [1.7 3.2 3.10]
}
