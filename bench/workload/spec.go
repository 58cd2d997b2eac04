// Package workload is the load that every system under comparison is given,
// the measurement of it, and the check that the replicas agreed.
//
// A message is confirmed once the node at which it was sent has applied it.
package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// Mode is how a group is driven.
type Mode string

// The modes.
const (
	// Pipelined keeps InFlight messages outstanding, from one goroutine a sender.
	Pipelined Mode = "pipelined"
	// Callers has InFlight goroutines that each wait for one message at a time.
	Callers Mode = "callers"
	// Latency times one message after another.
	Latency Mode = "latency"
	// Failover closes the sockets of node Victim, and times the next message.
	Failover Mode = "failover"
	// Idle sends nothing.
	Idle Mode = "idle"
)

// Storage is what a node does with its log.
type Storage string

// The kinds of storage.
const (
	Memory Storage = "memory"
	// Synced may drop history that a snapshot would cover.
	Synced Storage = "synced"
	// KeepAll is synced, and drops nothing.
	KeepAll Storage = "kept"
)

// Spec is one workload. Nodes are numbered from 0, and a Raft's leader is node 0.
type Spec struct {
	Mode     Mode
	Storage  Storage
	Nodes    int
	Size     int // of a payload, in bytes
	InFlight int // over all senders

	Sender  int
	AllSend bool
	Victim  int
	Delay   time.Duration // of every link, one way
	TLS     bool
}

// Job is one run of one system. Its JSON form and that of Result must stay
// compatible, because a baseline binary from an older commit reads and writes them.
type Job struct {
	Spec
	System   string
	Duration time.Duration
	Dir      string // empty at the start; the caller removes it
	Profile  string // where to write a CPU profile of the measured part
}

// Result is what a run measured.
type Result struct {
	Messages uint64
	Elapsed  time.Duration
	CPU      time.Duration // of the whole process, so of all nodes and the load
	Latency  time.Duration // the median, or for Failover the pause
}

// ErrDisturbed marks a run that measured something other than its row. Main then exits
// with DisturbedExitCode, and the run may be repeated.
var ErrDisturbed = errors.New("the run was disturbed")

// DisturbedExitCode differs from the codes of an error and of a panic.
const DisturbedExitCode = 3

// Main is the main function of a system's binary: its argument is a Job and its output
// a Result, both in JSON. The nodes end with the process.
func Main(run func(Job) (Result, error)) {
	if err := runJob(run); err != nil {
		fmt.Fprintln(os.Stderr, err)
		if errors.Is(err, ErrDisturbed) {
			os.Exit(DisturbedExitCode)
		}
		os.Exit(1)
	}
}

func runJob(run func(Job) (Result, error)) error {
	var job Job
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &job) != nil {
		return errors.New("this program takes one job in JSON: run it through `make bench`")
	}
	result, err := run(job)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
