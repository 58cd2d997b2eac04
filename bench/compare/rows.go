package main

import (
	"fmt"
	"time"

	"github.com/tomcast/tomcast/bench/workload"
)

// system is something that can be measured.
type system struct{ name, binary, title string }

var (
	tomcast   = system{"tomcast", "tomcast", "tomcast"}
	replica   = system{"replica", "tomcast", "replica.Submit"}
	etcd      = system{"etcd", "etcdraft", "etcd core"}
	recycled  = system{"etcd-recycled", "etcdraft", "etcd core, recycled log"}
	hashicorp = system{"hashicorp", "hashicorp", "hashicorp/raft"}

	systems = []system{tomcast, replica, etcd, recycled, hashicorp}
	peers   = []system{etcd, recycled, hashicorp}
)

// trial is a system under a workload. Rows that share one share its runs.
type trial struct {
	system
	workload.Spec
	// isBaseline selects the baseline build of the system's binary.
	isBaseline bool
}

func newTrial(s system, spec workload.Spec) trial { return trial{system: s, Spec: spec} }

func (t trial) onBaseline() trial {
	t.isBaseline = true
	return t
}

// row is one line of the report.
type row struct {
	name, title string
	metric      *metric
	// trials are tomcast's. There is usually one; of several, the worst counts.
	trials     []trial
	references []reference
}

func (r row) hasPeers() bool { return len(r.references) > 0 && r.references[0].label == "" }

func (r row) listBaselineTrials() (trials []trial) {
	for _, t := range r.trials {
		trials = append(trials, t.onBaseline())
	}
	return trials
}

// reference is a trial with which a row compares tomcast.
type reference struct {
	trial
	// label names a reference that is tomcast itself.
	label string
}

func newPipelinedSpec(storage workload.Storage, size, inFlight int) workload.Spec {
	return workload.Spec{Mode: workload.Pipelined, Storage: storage, Nodes: 3, Size: size, InFlight: inFlight}
}

func newSequentialSpec(mode workload.Mode, storage workload.Storage) workload.Spec {
	return workload.Spec{Mode: mode, Storage: storage, Nodes: 3, Size: 128, InFlight: 1}
}

func newAllSendersSpec(storage workload.Storage, nodes int) workload.Spec {
	spec := newPipelinedSpec(storage, 128, 4096)
	spec.Nodes = nodes
	spec.AllSend = true
	return spec
}

var storageTitles = map[workload.Storage]string{
	workload.Memory: "Memory", workload.Synced: "Synced", workload.KeepAll: "Synced, keeping everything",
}

// newPeerRow compares tomcast with the peers under one workload.
func newPeerRow(name, title string, m *metric, spec workload.Spec) row {
	r := row{
		name: fmt.Sprintf("%s-%s", spec.Storage, name), title: storageTitles[spec.Storage] + ", " + title,
		metric: m, trials: []trial{newTrial(tomcast, spec)},
	}
	if spec.Mode != workload.Callers {
		r.references = append(r.references, reference{trial: newTrial(etcd, spec)})
	}
	if spec.Storage == workload.Synced && !spec.AllSend && (spec.Mode == workload.Pipelined || spec.Mode == workload.Latency) {
		r.references = append(r.references, reference{trial: newTrial(recycled, spec)})
	}
	r.references = append(r.references, reference{trial: newTrial(hashicorp, spec)})
	return r
}

func newThroughputRow(storage workload.Storage, size int) row {
	name := fmt.Sprint(size)
	title := fmt.Sprintf("%d B", size)
	if size >= 1024 {
		name = fmt.Sprintf("%dk", size/1024)
		title = fmt.Sprintf("%d KiB", size/1024)
	}
	return newPeerRow(name, title, rate, newPipelinedSpec(storage, size, 4096))
}

// listRows puts rows that share a trial side by side, so that they run at nearly
// the same time.
func listRows() []row {
	const memory, synced, kept = workload.Memory, workload.Synced, workload.KeepAll
	return []row{
		newThroughputRow(memory, 16),
		newThroughputRow(memory, 128), newTLSRow(memory),
		newThroughputRow(memory, 4096),
		newThroughputRow(synced, 16),
		newThroughputRow(synced, 128), newTLSRow(synced),
		newThroughputRow(synced, 4096),
		newThroughputRow(kept, 16),
		newThroughputRow(kept, 128),
		newThroughputRow(kept, 4096),
		newSmallWindowRow(memory), newAllSendersRow(memory), newGroupSizeRow(5), newGroupSizeRow(9), newLatencyRow(memory),
		newSmallWindowRow(synced), newAllSendersRow(synced), newLatencyRow(synced),
		newMulticastRow(memory), newSubmitRow(memory),
		newMulticastRow(synced), newSubmitRow(synced),
		newDistantRow(), newFailoverRow(), newIdleRow(),
	}
}

func newSmallWindowRow(storage workload.Storage) row {
	return newPeerRow("narrow", "128 B, 64 in flight", rate, newPipelinedSpec(storage, 128, 64))
}

func newAllSendersRow(storage workload.Storage) row {
	return newPeerRow("all", "128 B, all three nodes sending", rate, newAllSendersSpec(storage, 3))
}

func newMulticastRow(storage workload.Storage) row {
	spec := newPipelinedSpec(storage, 128, 256)
	spec.Mode = workload.Callers
	return newPeerRow("multicast", "128 B, 256 goroutines calling Multicast", rate, spec)
}

func newSubmitRow(storage workload.Storage) row {
	r := newPeerRow("submit", "128 B, 256 goroutines calling replica.Submit", rate, newMulticastRow(storage).trials[0].Spec)
	r.trials[0].system = replica
	return r
}

func newLatencyRow(storage workload.Storage) row {
	return newPeerRow("latency", "128 B, one at a time, median", latency, newSequentialSpec(workload.Latency, storage))
}

func newTLSRow(storage workload.Storage) row {
	plain := newPipelinedSpec(storage, 128, 4096)
	secure := plain
	secure.TLS = true
	return row{
		name: string(storage) + "-tls", title: storageTitles[storage] + ", 128 B, TLS", metric: rate,
		trials: []trial{newTrial(tomcast, secure)}, references: []reference{{newTrial(tomcast, plain), "plain TCP"}},
	}
}

func newDistantRow() row {
	spec := newSequentialSpec(workload.Latency, workload.Memory)
	spec.Delay = 20 * time.Millisecond
	spec.Sender = 1
	r := newPeerRow("", "20 ms links, at a Raft follower, median", latency, spec)
	r.name = "distant"
	return r
}

// newFailoverRow kills a Raft's leader. tomcast has none, so each node is killed in turn.
func newFailoverRow() row {
	spec := newSequentialSpec(workload.Failover, workload.Synced)
	spec.Sender = 1
	r := newPeerRow("", "pause after the worst node to lose is killed", latency, spec)
	r.name = "failover"
	for spec.Victim = 1; spec.Victim < spec.Nodes; spec.Victim++ {
		spec.Sender = (spec.Victim + 1) % spec.Nodes
		r.trials = append(r.trials, newTrial(tomcast, spec))
	}
	return r
}

func newGroupSizeRow(nodes int) row {
	return row{
		name: fmt.Sprintf("nodes-%d", nodes), title: fmt.Sprintf("Memory, 128 B, %d nodes all sending, CPU per message per node", nodes),
		metric: cpuPerMessage, trials: []trial{newTrial(tomcast, newAllSendersSpec(workload.Memory, nodes))},
		references: []reference{{newTrial(tomcast, newAllSendersSpec(workload.Memory, 3)), "3 nodes"}},
	}
}

func newIdleRow() row {
	return row{
		name: "idle", title: "Synced, idle, share of a core per node", metric: coreShare,
		trials: []trial{newTrial(tomcast, newSequentialSpec(workload.Idle, workload.Synced))},
	}
}
