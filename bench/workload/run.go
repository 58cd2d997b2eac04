package workload

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// History is what a system does with old messages, unless configured to keep them.
type History int

// The kinds of history.
const (
	// Growing history is never dropped, so the run ends early at growthLimit.
	Growing History = iota
	// Bounded history is dropped, and the warm-up lasts until that begins.
	Bounded
)

const (
	growthLimit   = 1 << 30 // bytes at each node
	entryOverhead = 64      // more than any system adds to a payload in its log
	// primeMiB of large messages bring a log to the point where it drops or
	// reuses its files, which small ones would take minutes to do.
	primeMiB = 224
	// idleDurationFactor lengthens an idle run, to include many heartbeats.
	idleDurationFactor = 3
	waitTimeout        = 20 * time.Second
)

// Group is what a system builds its nodes from.
type Group struct {
	Job
	Network *Network
	// States has an entry for each node of this process, which must be given every
	// message that the node applies. Other nodes have none, or nil.
	States []*State
}

// LocalNodes returns the nodes that run in this process.
func (g *Group) LocalNodes() []int {
	var nodes []int
	for node, state := range g.States {
		if state != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// NodeDirectory returns a node's data directory, which does not exist yet.
func (g *Group) NodeDirectory(node int) string { return filepath.Join(g.Dir, strconv.Itoa(node)) }

type run[T any] struct {
	*Group
	nodes          []Node[T]
	phase          int
	remainingCount uint64 // messages until growthLimit
	// unknownCount counts the messages that returned an error.
	confirmedCount, unknownCount uint64
}

// Run starts a group, warms it up, measures it, and checks that its replicas agree.
func Run[T any](job Job, history History, start func(*Group) ([]Node[T], error)) (Result, error) {
	if job.Storage == KeepAll {
		history = Growing
	}
	network, err := NewNetwork(job.Nodes, job.Delay)
	if err != nil {
		return Result{}, err
	}
	r := run[T]{Group: &Group{Job: job, Network: network}, remainingCount: math.MaxUint64}
	for range job.Nodes {
		r.States = append(r.States, NewState(nil))
	}
	if history == Growing {
		r.remainingCount = growthLimit / uint64(job.Size+entryOverhead)
	}
	r.nodes, err = start(r.Group)
	if err != nil {
		return Result{}, fmt.Errorf("starting: %w", err)
	}
	if err := r.warmUp(history); err != nil {
		return Result{}, fmt.Errorf("warming up: %w", err)
	}
	result, err := r.measure()
	if err != nil {
		return Result{}, err
	}
	return result, r.verifyReplicas()
}

func (r *run[T]) warmUp(history History) error {
	// The first message waits for the system's initialization.
	prime := Stream[T]{r.nodes[r.Sender], FirstID(r.Sender, 0, 0) + 1, r.Size, new(atomic.Bool), 1}
	if history == Bounded && r.Mode != Idle && r.Mode != Failover && r.Delay == 0 {
		prime.Size = 1 << 20
		prime.Limit = primeMiB
	}
	sent, err := prime.Pipeline(4)
	r.confirmedCount += sent
	if err != nil {
		return err
	}
	_, err = r.runLoad(r.Duration/4, r.remainingCount/4)
	return err
}

func (r *run[T]) measure() (result Result, err error) {
	if r.Profile != "" {
		file, err := os.Create(r.Profile)
		if err != nil {
			return result, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return result, err
		}
		defer pprof.StopCPUProfile()
	}
	start := time.Now()
	cpu := CPUTime()
	if r.Mode == Failover {
		result, err = r.measureFailover()
	} else {
		result, err = r.runLoad(r.Duration, r.remainingCount)
	}
	result.Elapsed = time.Since(start)
	result.CPU = CPUTime() - cpu
	return result, err
}

// runLoad runs the workload for duration, and waits until every message is confirmed.
func (r *run[T]) runLoad(duration time.Duration, limit uint64) (Result, error) {
	if r.Mode == Idle {
		time.Sleep(idleDurationFactor * duration)
		return Result{}, nil
	}
	r.phase++
	stop := new(atomic.Bool)
	defer time.AfterFunc(duration, func() { stop.Store(true) }).Stop()

	goroutines := 1
	if r.Mode == Callers {
		goroutines = r.InFlight
	} else if r.AllSend {
		goroutines = r.Nodes
	}
	var senders sync.WaitGroup
	var latencies []time.Duration
	sent := make([]uint64, goroutines)
	errs := make([]error, goroutines)
	for i := range goroutines {
		node := r.Sender
		if r.AllSend {
			node = i % r.Nodes
		}
		s := Stream[T]{r.nodes[node], FirstID(node, r.phase, i), r.Size, stop, limit / uint64(goroutines)}
		senders.Go(func() {
			switch r.Mode {
			case Pipelined:
				sent[i], errs[i] = s.Pipeline(r.InFlight / goroutines)
			case Callers:
				sent[i], errs[i] = s.callSequentially(nil)
			default:
				sent[i], errs[i] = s.callSequentially(&latencies)
			}
		})
	}
	senders.Wait()

	result := Result{Latency: Median(latencies)}
	for _, n := range sent {
		result.Messages += n
	}
	r.confirmedCount = r.confirmedCount + result.Messages
	r.remainingCount = r.remainingCount - result.Messages
	return result, cmp.Or(errs...)
}

// measureFailover retries until a survivor confirms a message, as a client would.
func (r *run[T]) measureFailover() (Result, error) {
	r.phase++
	payload := NewPayload(r.Size)
	start := time.Now()
	r.Network.Kill(r.Victim)
	for id := FirstID(r.Sender, r.phase, 0); ; id++ {
		err := r.nodes[r.Sender].Call(id.Stamp(payload))
		if err == nil {
			r.confirmedCount++
			return Result{Messages: 1, Latency: time.Since(start)}, nil
		}
		r.unknownCount++
		if time.Since(start) > waitTimeout {
			return Result{}, fmt.Errorf("the survivors did not recover: %w", err)
		}
		time.Sleep(time.Millisecond)
	}
}

func (r *run[T]) verifyReplicas() error {
	if err := r.nodes[r.Sender].Call(LastID(r.Sender).Stamp(NewPayload(r.Size))); err != nil {
		return fmt.Errorf("sending the last message: %w", err)
	}
	r.confirmedCount++
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	var checksums []Checksum
	for node, state := range r.States {
		if r.Mode == Failover && node == r.Victim {
			continue
		}
		checksum, err := state.WaitFinal(ctx)
		if err != nil {
			return fmt.Errorf("node %d: %w", node, err)
		}
		checksums = append(checksums, checksum)
	}
	return VerifyAgreement(checksums, r.confirmedCount, r.confirmedCount+r.unknownCount)
}

// Median returns the median, or 0 if there are no values.
func Median[N ~int64 | ~float64](values []N) N {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
