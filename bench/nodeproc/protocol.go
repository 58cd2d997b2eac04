// Package nodeproc runs one node of any system in a process of its own, together
// with the load that is sent at that node.
//
// The process reads a [Setup] and then [Request] values from standard input, and
// writes one [Sample] for each request to standard output, all in JSON. It exits
// at the end of its input.
package nodeproc

import (
	"time"

	"github.com/tomcast/tomcast/bench/workload"
)

// Argument is the command-line argument that makes a system's binary call [Serve].
const Argument = "node"

// Setup configures a node. Nodes are numbered from 0, and a Raft's first leader is node 0.
type Setup struct {
	Node int
	// Addresses has one entry for each voter. A node beyond them is a non-voter.
	Addresses []string
	// ForwardAddresses has a second address for each voter, for forwarded messages.
	ForwardAddresses []string
	// Routes maps an address to the proxy through which this node must dial it.
	Routes map[string]string
	// Directory is empty for a node that stores nothing on disk.
	Directory    string
	PayloadBytes int
	// HookSync must be set if a request will set SyncDelay.
	HookSync bool
	StateMiB int
	Verbose  bool
}

// Command selects what a [Request] does before the sample is taken.
type Command string

// The commands of every system.
const (
	// TakeSample does nothing else.
	TakeSample Command = "take-sample"
	// WaitReady returns once the node can send.
	WaitReady Command = "wait-ready"
	// SetDelays injects SyncDelay and ApplyDelay.
	SetDelays Command = "set-delays"
	// RunSchedule sends Rate messages a second for WarmUp and then Duration, and
	// waits up to CallTimeout for the last of them.
	RunSchedule Command = "run-schedule"
	// StartPipeline keeps InFlight messages outstanding until StopLoad.
	StartPipeline Command = "start-pipeline"
	// StartProbes makes one write and one linearizable read at a time until StopLoad.
	StartProbes Command = "start-probes"
	// StopLoad stops sending, and waits for the outstanding calls.
	StopLoad Command = "stop-load"
	// SendLast sends the message that ends the run. Every load must have stopped.
	SendLast Command = "send-last"
	// WaitLast waits until that message is applied here, and sets Sample.Checksum.
	WaitLast Command = "wait-last"
)

// Request is a command and its parameters.
type Request struct {
	Command                       Command
	InFlight, Rate                int
	WarmUp, Duration, CallTimeout time.Duration
	SyncDelay, ApplyDelay         time.Duration
}

// Sample is the state of a node's process after a request.
type Sample struct {
	Err string
	// Sent, Confirmed and Failed count this node's messages since it started.
	Sent, Confirmed, Failed uint64
	CPU                     time.Duration
	Writes, Reads           ProbeSample

	// Latencies has one value for each message of RunSchedule after its warm-up.
	// TimedOut counts its messages that had no result in time.
	Latencies []time.Duration
	TimedOut  uint64
	Checksum  workload.Checksum

	// Only tomcast sets the remaining fields.
	Delivered uint64
	// DeliveryGap is the longest time without a delivery since the previous sample.
	DeliveryGap time.Duration
	// ViewChangeTime is the sum of the gaps in delivery that contained a view change.
	ViewChangeTime                    time.Duration
	ViewCount, MemberCount            int
	SnapshotIndex                     uint64
	RestoredMiB, ResidentMiB, PeakMiB int
}

// ProbeSample describes the successful calls of one probe.
type ProbeSample struct {
	Count uint64
	// LongestGap is the longest time between two of them that ended since the previous sample.
	LongestGap time.Duration
}
