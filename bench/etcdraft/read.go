package main

import (
	"bytes"
	"encoding/binary"
	"errors"

	"go.etcd.io/raft/v3"
)

var errNoLeader = errors.New("no leader is known")

// reader serves linearizable reads with ReadIndex, for one caller at a time.
// Except for requests, only the node's goroutine uses its fields.
type reader struct {
	requests chan chan error

	result    chan error // nil unless a read is outstanding
	requestID uint64
	readIndex uint64 // 0 until the leader has responded
}

// read queues a request, wakes the node and waits for the result.
func (r *reader) read(wake chan<- struct{}) error {
	result := make(chan error, 1)
	r.requests <- result
	notify(wake)
	return <-result
}

func (r *reader) startRequested(node *raft.RawNode, leader uint64) {
	if len(r.requests) == 0 {
		return
	}
	r.result = <-r.requests
	r.requestID++
	r.readIndex = 0
	if leader == raft.None {
		r.complete(errNoLeader)
		return
	}
	node.ReadIndex(r.buildRequestContext(node.BasicStatus().ID))
}

// buildRequestContext must be unique in the group, because the leader uses it as a key.
func (r *reader) buildRequestContext(nodeID uint64) []byte {
	return binary.LittleEndian.AppendUint64(r.encodeRequestID(), nodeID)
}

func (r *reader) encodeRequestID() []byte { return binary.LittleEndian.AppendUint64(nil, r.requestID) }

func (r *reader) advance(responses []raft.ReadState, appliedIndex uint64) {
	for _, response := range responses {
		if bytes.HasPrefix(response.RequestCtx, r.encodeRequestID()) {
			r.readIndex = response.Index
		}
	}
	if r.readIndex != 0 && appliedIndex >= r.readIndex {
		r.complete(nil)
	}
}

func (r *reader) complete(err error) {
	if r.result != nil {
		r.result <- err
		r.result = nil
	}
}
