//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/workload"
)

// selfExecutable is this program, which is also tomcast's node.
const selfExecutable = "/proc/self/exe"

// clusterSpec describes a cluster. Nodes are numbered from 0.
type clusterSpec struct {
	executable string // selfExecutable if empty
	voterCount int
	// spareCount addresses are reserved for voters that join later.
	spareCount int
	useProxy   bool
	hookSync   bool
}

// cluster is the nodes' processes. After its first error every method does
// nothing and returns zero values, and finish returns that error.
type cluster struct {
	options
	clusterSpec
	ctx           context.Context
	rootDirectory string
	network       *workload.Network
	proxy         *proxy // nil unless useProxy
	processes     []*process
	// healthy is the processes that have no fault. Only they receive the load.
	healthy []*process
	// convergenceTime is how long finish took from stopping the load to equal replicas.
	convergenceTime time.Duration
	err             error
}

type process struct {
	node     int
	cmd      *exec.Cmd
	requests *json.Encoder
	samples  *json.Decoder
	// deliveryGap is the longest since resetDeliveryGaps.
	deliveryGap time.Duration
}

// startCluster starts the voters and waits until each can send.
func startCluster(ctx context.Context, o options, spec clusterSpec) *cluster {
	c := &cluster{options: o, clusterSpec: spec, ctx: ctx}
	c.err = c.allocateResources()
	for range spec.voterCount {
		c.addNode(spec.voterCount)
	}
	c.broadcast(nodeproc.TakeSample) // returns once every node is open
	for node := range spec.voterCount {
		c.call(node, nodeproc.WaitReady)
	}
	return c
}

func (c *cluster) allocateResources() (err error) {
	c.network, err = workload.NewNetwork(c.voterCount+c.spareCount, 0)
	if err != nil {
		return err
	}
	if c.useProxy {
		c.proxy, err = startProxy(c.network)
		if err != nil {
			return err
		}
	}
	c.rootDirectory, err = os.MkdirTemp(c.directory, "logs-")
	return err
}

// addNode starts the next node, with the first voterCount nodes as its peers.
// If it is not one of them, it is an in-memory non-voter.
func (c *cluster) addNode(voterCount int) {
	if c.err == nil {
		c.err = c.spawnNode(voterCount)
	}
}

func (c *cluster) spawnNode(voterCount int) error {
	p := &process{node: len(c.processes), cmd: newChildCommand(c.ctx, cmp.Or(c.executable, selfExecutable), nodeproc.Argument)}
	stdin, stdinErr := p.cmd.StdinPipe()
	stdout, stdoutErr := p.cmd.StdoutPipe()
	if err := cmp.Or(stdinErr, stdoutErr); err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	p.requests = json.NewEncoder(stdin)
	p.samples = json.NewDecoder(stdout)
	c.processes = append(c.processes, p)
	c.healthy = append(c.healthy, p)
	setup := nodeproc.Setup{
		Node:             p.node,
		Addresses:        c.network.Addresses[:voterCount],
		ForwardAddresses: c.network.ForwardAddresses[:voterCount],
		PayloadBytes:     c.payloadBytes,
		HookSync:         c.hookSync,
		StateMiB:         c.stateMiB,
		Verbose:          c.verbose,
	}
	if !c.inMemory && p.node < voterCount {
		setup.Directory = c.rootDirectory
	}
	if c.proxy != nil {
		setup.Routes = c.proxy.routes[p.node]
	}
	return p.requests.Encode(setup)
}

// newChildCommand returns a command that is killed when ctx ends or this process
// exits. A stopped process could not detect the end of its input.
func newChildCommand(ctx context.Context, executable, argument string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, executable, argument)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// send makes processes execute a request concurrently, and returns a sample from each.
func (c *cluster) send(processes []*process, request nodeproc.Request) []nodeproc.Sample {
	samples := make([]nodeproc.Sample, len(processes))
	for _, p := range processes {
		if c.err == nil {
			c.recordError(p, request, p.requests.Encode(request))
		}
	}
	for i, p := range processes {
		if c.err != nil {
			break
		}
		c.recordError(p, request, p.samples.Decode(&samples[i]))
		if samples[i].Err != "" {
			c.recordError(p, request, errors.New(samples[i].Err))
		}
		p.deliveryGap = max(p.deliveryGap, samples[i].DeliveryGap)
	}
	return samples
}

func (c *cluster) recordError(p *process, request nodeproc.Request, err error) {
	if err != nil {
		c.err = fmt.Errorf("node %d, command %s: %w", p.node+1, request.Command, cmp.Or(context.Cause(c.ctx), err))
	}
}

// call executes a command at one node.
func (c *cluster) call(node int, command nodeproc.Command) nodeproc.Sample {
	if c.err != nil {
		return nodeproc.Sample{}
	}
	return c.send(c.processes[node:node+1], nodeproc.Request{Command: command})[0]
}

// broadcast executes a command at every healthy node.
func (c *cluster) broadcast(command nodeproc.Command) []nodeproc.Sample {
	return c.send(c.healthy, nodeproc.Request{Command: command})
}

func (c *cluster) startPipelines(inFlight int) {
	c.send(c.healthy, nodeproc.Request{Command: nodeproc.StartPipeline, InFlight: inFlight})
}

// waitUntil polls until condition is true of every healthy node in one round of samples.
func (c *cluster) waitUntil(description string, condition func(healthyIndex int, s nodeproc.Sample) bool) {
	deadline := time.Now().Add(nodeproc.RequestTimeout)
	for c.err == nil {
		satisfied := true
		for i, sample := range c.broadcast(nodeproc.TakeSample) {
			satisfied = condition(i, sample) && satisfied
		}
		if satisfied {
			return
		}
		if time.Now().After(deadline) {
			c.err = fmt.Errorf("timed out after %v waiting until %s", nodeproc.RequestTimeout, description)
		}
		c.sleep(20 * time.Millisecond)
	}
}

func (c *cluster) waitForMemberCount(count int) {
	c.waitUntil(fmt.Sprintf("the view has %d members", count), func(_ int, s nodeproc.Sample) bool { return s.MemberCount == count })
}

func (c *cluster) sleep(d time.Duration) {
	if c.err == nil {
		c.err = sleep(c.ctx, d)
	}
}

// markFaulty removes nodes from the healthy ones, and returns their processes.
func (c *cluster) markFaulty(nodes ...int) (faulty []*process) {
	if c.err != nil {
		return nil
	}
	for _, node := range nodes {
		faulty = append(faulty, c.processes[node])
	}
	c.healthy = slices.DeleteFunc(c.healthy, func(p *process) bool { return slices.Contains(faulty, p) })
	return faulty
}

func signalAll(processes []*process, signal os.Signal) {
	for _, p := range processes {
		_ = p.cmd.Process.Signal(signal) // fails only if it has exited
	}
}

func (c *cluster) resetDeliveryGaps() {
	c.broadcast(nodeproc.TakeSample)
	for _, p := range c.healthy {
		p.deliveryGap = 0
	}
}

// measureLongestDeliveryGap returns the longest time without a delivery since
// resetDeliveryGaps, at any of the first nodeCount healthy nodes.
func (c *cluster) measureLongestDeliveryGap(nodeCount int) (longest time.Duration) {
	c.broadcast(nodeproc.TakeSample)
	for _, p := range c.healthy[:min(nodeCount, len(c.healthy))] {
		longest = max(longest, p.deliveryGap)
	}
	return longest
}

// verifyReplicas stops the load, and checks that the healthy nodes apply the same messages.
func (c *cluster) verifyReplicas() {
	c.broadcast(nodeproc.StopLoad)
	if c.err != nil {
		return
	}
	c.call(c.healthy[0].node, nodeproc.SendLast)
	var confirmed, sent uint64
	var checksums []workload.Checksum
	for _, sample := range c.broadcast(nodeproc.WaitLast) {
		confirmed += sample.Confirmed
		sent += sample.Sent
		checksums = append(checksums, sample.Checksum)
	}
	if len(c.healthy) < len(c.processes) {
		sent = math.MaxUint64 // a faulty node may have sent some too
	}
	if c.err == nil {
		c.err = workload.VerifyAgreement(checksums, confirmed, sent)
	}
}

// finish verifies the replicas, releases everything and returns the cluster's error.
func (c *cluster) finish() error {
	start := time.Now()
	c.verifyReplicas()
	c.convergenceTime = time.Since(start)
	signalAll(c.processes, os.Kill)
	for _, p := range c.processes {
		_ = p.cmd.Wait() // reports the signal
	}
	if c.proxy != nil {
		c.proxy.close()
	}
	return cmp.Or(c.err, os.RemoveAll(c.rootDirectory))
}
