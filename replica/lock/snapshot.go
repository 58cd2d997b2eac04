package lock

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/tomcast"
)

const snapshotFormat = 1

// stateSnapshot is a copy of a state, in its stored layout.
type stateSnapshot struct {
	counters
	leases []leaseRecord
}

func (s *state) takeSnapshot() *stateSnapshot {
	snapshot := &stateSnapshot{counters: s.counters, leases: make([]leaseRecord, 0, len(s.leases))}
	for _, lease := range s.leases {
		snapshot.leases = append(snapshot.leases, *lease)
	}
	return snapshot
}

// encode sorts leases by arrival, which preserves the order of every queue and gives
// equal states equal bytes.
func (s *stateSnapshot) encode() []byte {
	slices.SortFunc(s.leases, func(a, b leaseRecord) int { return cmp.Compare(a.firstRenewal, b.firstRenewal) })
	return codec.Encode(s)
}

func (s *stateSnapshot) Code(c *codec.Coder) {
	format := uint8(snapshotFormat)
	codec.Uint(c, &format)
	c.Require(format == snapshotFormat, "a format from a newer version")
	for _, counter := range []*uint64{&s.lastToken, &s.lastRenewal, &s.recoveredMicros, &s.recoveryWait, &s.grantCount, &s.expiredHolderCount} {
		codec.Uint(c, counter)
	}
	codec.Slice(c, &s.leases, MaxLeases, func(c *codec.Coder, lease *leaseRecord) {
		c.String(&lease.name, MaxName)
		c.String(&lease.id, MaxName)
		c.String(&lease.owner, MaxName)
		codeTTL(c, &lease.ttl)
		codec.Uint(c, &lease.firstRenewal)
		codec.Uint(c, &lease.renewal)
		codec.Uint(c, &lease.token)
		c.Bool(&lease.tombstone)
	})
}

func decodeState(b []byte) (state, error) {
	var snapshot stateSnapshot
	err := codec.Decode(b, &snapshot)
	if err != nil {
		return state{}, fmt.Errorf("lock table: %w", err)
	}
	s := state{counters: snapshot.counters}
	for _, lease := range snapshot.leases {
		if s.leases[lease.leaseKey] != nil || s.byRenewal[lease.renewal] != nil {
			return state{}, fmt.Errorf("lock table: %w: duplicate lease %q of lock %q", codec.ErrMalformed, lease.id, lease.name)
		}
		s.insertLease(&lease)
	}
	s.changes = nil
	return s, nil
}

func (t *Table) copyState() *stateSnapshot {
	shared := t.getShared()
	shared.mu.Lock()
	defer shared.mu.Unlock()
	return shared.state.takeSnapshot()
}

// MarshalBinary encodes the table. Equal tables give equal bytes.
func (t *Table) MarshalBinary() ([]byte, error) { return t.copyState().encode(), nil }

// UnmarshalBinary replaces the table's locks with those that MarshalBinary encoded.
// The table's [Service] continues with them. It does not retain b.
func (t *Table) UnmarshalBinary(b []byte) error {
	decoded, err := decodeState(b)
	if err != nil {
		return err
	}
	t.getShared().replaceState(decoded)
	return nil
}

// takeSnapshot copies the table now, and defers sorting and encoding to Write.
func (t *Table) takeSnapshot() (tomcast.Snapshot, error) {
	snapshot := t.copyState()
	var checksum uint32
	return tomcast.Snapshot{
		Write: func(w io.Writer) error {
			encoded := snapshot.encode()
			checksum = crc32.ChecksumIEEE(encoded)
			_, err := w.Write(encoded)
			return err
		},
		Digest: func() uint64 { return uint64(checksum) },
	}, nil
}

func (t *Table) restoreSnapshot(r io.Reader) error {
	encoded, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return t.UnmarshalBinary(encoded)
}
