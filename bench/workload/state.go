package workload

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ID is the first and the last 8 bytes of a payload. From the top it holds the
// sending node (8 bits), the phase of the run (8), the sending goroutine (12)
// and a sequence number (36), so the IDs of a node's only goroutine rise.
type ID uint64

// lastPhase marks the message that ends a run.
const lastPhase = 255

// FirstID returns the ID at which a goroutine starts.
func FirstID(node, phase, goroutine int) ID {
	return ID(node)<<56 | ID(phase)<<48 | ID(goroutine)<<36
}

// LastID returns the ID of the message that ends a run.
func LastID(node int) ID { return FirstID(node, lastPhase, 0) }

// IDOf returns a payload's ID.
func IDOf(payload []byte) ID { return ID(binary.LittleEndian.Uint64(payload)) }

// Node returns where the message was sent.
func (id ID) Node() int { return int(id >> 56) }

func (id ID) phase() uint8 { return uint8(id >> 48) }

// Stamp writes id at both ends of payload, and returns payload.
func (id ID) Stamp(payload []byte) []byte {
	binary.LittleEndian.PutUint64(payload, uint64(id))
	binary.LittleEndian.PutUint64(payload[len(payload)-8:], uint64(id))
	return payload
}

// Checksum is the replicated state: how many messages were applied, and a hash that
// depends on their order.
type Checksum struct{ Count, Hash uint64 }

// Add applies a message. It reads the length and both ends but not the middle,
// since hashing every byte three times would cost the fastest system most.
func (s *Checksum) Add(payload []byte) {
	const multiplier = 0x9e3779b97f4a7c15
	h := (s.Hash ^ uint64(IDOf(payload))) * multiplier
	s.Hash = h ^ h>>32 + binary.LittleEndian.Uint64(payload[len(payload)-8:]) + uint64(len(payload))
	s.Count++
}

// Write saves the checksum as a snapshot.
func (s Checksum) Write(w io.Writer) error { return binary.Write(w, binary.LittleEndian, s) }

// Restore loads what Write saved.
func (s *Checksum) Restore(r io.Reader) error { return binary.Read(r, binary.LittleEndian, s) }

// IsLast reports whether a message is the one that ends the run.
func IsLast(payload []byte) bool { return IDOf(payload).phase() == lastPhase }

// State is one node's Checksum. Only the goroutine that applies messages may use it:
// the last message passes it to WaitFinal, so that no message needs a lock.
type State struct {
	Checksum
	// Faults is nil unless the node has a process of its own.
	Faults *Faults
	final  chan Checksum
	_      [96]byte // keeps each node's state on cache lines of its own
}

// NewState returns the state before any message.
func NewState(faults *Faults) *State { return &State{Faults: faults, final: make(chan Checksum, 1)} }

// Apply applies a message.
func (s *State) Apply(payload []byte) {
	s.Faults.BeforeApply()
	s.Add(payload)
	if IsLast(payload) {
		s.Finish(s.Checksum)
	}
}

// Finish is for a system that holds the Checksum itself, to call after the last message.
func (s *State) Finish(checksum Checksum) { s.final <- checksum }

// WaitFinal returns the checksum after the last message.
func (s *State) WaitFinal(ctx context.Context) (Checksum, error) {
	select {
	case checksum := <-s.final:
		return checksum, nil
	case <-ctx.Done():
		return Checksum{}, fmt.Errorf("waiting for the last message: %w", context.Cause(ctx))
	}
}

// Errors of VerifyAgreement.
var (
	ErrReplicasDiffer = errors.New("the replicas differ")
	ErrMessageCount   = errors.New("wrong message count")
)

// VerifyAgreement checks that the checksums are equal, and count from confirmed to sent messages.
func VerifyAgreement(checksums []Checksum, confirmed, sent uint64) error {
	for _, checksum := range checksums {
		if checksum != checksums[0] {
			return fmt.Errorf("%w: their counts and hashes are %v", ErrReplicasDiffer, checksums)
		}
	}
	if count := checksums[0].Count; count < confirmed || count > sent {
		return fmt.Errorf("%w: the replicas applied %d, but %d were sent and %d confirmed", ErrMessageCount, count, sent, confirmed)
	}
	return nil
}

// Arena copies payloads for a library that keeps the caller's slice, with one
// allocation for many. It is not safe for concurrent use.
type Arena struct{ free []byte }

// Copy returns a copy of payload.
func (a *Arena) Copy(payload []byte) []byte {
	n := len(payload)
	if len(a.free) < n {
		a.free = make([]byte, max(n, 256<<10))
	}
	clone := a.free[:n:n]
	a.free = a.free[n:]
	copy(clone, payload)
	return clone
}
