package nodeproc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/tomcast/tomcast/bench/workload"
)

// RequestTimeout limits every request. It allows for moving a large state on a slow disk.
const RequestTimeout = 2 * time.Minute

// Node is a system's node. Read may be called concurrently with its other methods.
type Node[T any] interface {
	workload.Node[T]
	// WaitReady returns once the node can send.
	WaitReady(context.Context) error
	// Read returns once a linearizable read could be served.
	Read() error
}

// Extension is implemented by a [Node] that has commands and sample fields of its own.
type Extension interface {
	// Execute runs a command, and returns how many messages that sent.
	Execute(context.Context, Command) (messageCount uint64, err error)
	AddToSample(*Sample) error
}

// OpenFunc opens node setup.Node of a group, whose other nodes are in other processes.
type OpenFunc[T any] func(group *workload.Group, setup Setup) (Node[T], error)

// ServeIfRequested returns at once unless this process was started with [Argument].
// Otherwise it calls [Serve] on the standard files and exits.
func ServeIfRequested[T any](open OpenFunc[T]) {
	if len(os.Args) != 2 || os.Args[1] != Argument {
		return
	}
	if err := Serve(os.Stdin, os.Stdout, open); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// Serve opens a node and executes requests until the input ends.
func Serve[T any](input io.Reader, output io.Writer, open OpenFunc[T]) error {
	requests := json.NewDecoder(input)
	samples := json.NewEncoder(output)
	var setup Setup
	if err := requests.Decode(&setup); err != nil {
		return err
	}
	group := newGroup(setup)
	node, err := open(group, setup)
	if err != nil {
		return err
	}
	s := server[T]{node: node, state: group.States[setup.Node], load: newLoad(node, setup)}
	for {
		var request Request
		err := requests.Decode(&request)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var sample Sample
		err = errors.Join(s.execute(request, &sample), s.fillSample(&sample))
		if err != nil {
			sample.Err = err.Error()
		}
		if err := samples.Encode(sample); err != nil {
			return err
		}
	}
}

func newGroup(setup Setup) *workload.Group {
	group := &workload.Group{
		Network: workload.NewRoutedNetwork(setup.Addresses, setup.ForwardAddresses, setup.Routes),
		States:  make([]*workload.State, setup.Node+1),
	}
	group.Nodes = len(setup.Addresses)
	group.Dir = setup.Directory
	group.Storage = workload.Synced
	if setup.Directory == "" {
		group.Storage = workload.Memory
	}
	group.States[setup.Node] = workload.NewState(new(workload.Faults))
	return group
}

type server[T any] struct {
	node  Node[T]
	state *workload.State
	load  *load[T]
}

func (s *server[T]) execute(request Request, sample *Sample) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), RequestTimeout)
	defer cancel()
	switch request.Command {
	case TakeSample:
	case WaitReady:
		err = s.node.WaitReady(ctx)
	case SetDelays:
		s.state.Faults.SetDelays(request.SyncDelay, request.ApplyDelay)
	case RunSchedule:
		sample.Latencies, sample.TimedOut = s.load.runSchedule(request)
	case StartPipeline:
		s.load.startPipeline(request.InFlight)
	case StartProbes:
		s.load.startProbes()
	case StopLoad:
		err = s.load.stop(ctx)
	case SendLast:
		err = s.load.sendLast(ctx)
	case WaitLast:
		sample.Checksum, err = s.state.WaitFinal(ctx)
	default:
		extension, ok := s.node.(Extension)
		if !ok {
			return fmt.Errorf("unknown command %q", request.Command)
		}
		var messageCount uint64
		messageCount, err = extension.Execute(ctx, request.Command)
		s.load.node.sent.Add(messageCount)
		s.load.node.confirmed.Add(messageCount)
	}
	return err
}

func (s *server[T]) fillSample(sample *Sample) error {
	sample.Confirmed = s.load.node.confirmed.Load()
	sample.Failed = s.load.node.failed.Load()
	sample.Sent = s.load.node.sent.Load()
	sample.Writes = s.load.writeProbe.takeSample()
	sample.Reads = s.load.readProbe.takeSample()
	sample.CPU = workload.CPUTime()
	if extension, ok := s.node.(Extension); ok {
		return extension.AddToSample(sample)
	}
	return nil
}
