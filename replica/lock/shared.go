package lock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tomcast/tomcast/tomcast"
)

// The snapshot of a group that has another state beside its locks:
//
//	sharedSnapshotTag | size of the table, little-endian u64 | table | other state
//
// A table alone starts with snapshotFormat instead.
const sharedSnapshotTag = 0

// shareSnapshots makes cfg's Snapshot and Restore, which are another state's, cover table too.
// That state's snapshots must have a Digest, with DigestWithoutWrite.
func shareSnapshots(cfg *tomcast.Config, table *Table) {
	takeOther := cfg.Snapshot
	restoreOther := cfg.Restore
	cfg.Snapshot = func() (tomcast.Snapshot, error) {
		own, ownErr := table.takeSnapshot()
		other, otherErr := takeOther()
		return joinSnapshots(own, other), errors.Join(ownErr, otherErr)
	}
	cfg.Restore = func(r io.Reader) error { return restoreShared(r, table, restoreOther) }
}

func joinSnapshots(own, other tomcast.Snapshot) tomcast.Snapshot {
	var encoded bytes.Buffer
	encodeTable := func() {
		if encoded.Len() == 0 {
			_ = own.Write(&encoded) // it fails only if its writer does
		}
	}
	return tomcast.Snapshot{
		Write: func(w io.Writer) error {
			encodeTable()
			header := binary.LittleEndian.AppendUint64([]byte{sharedSnapshotTag}, uint64(encoded.Len()))
			_, err := w.Write(append(header, encoded.Bytes()...))
			if err != nil {
				return err
			}
			return other.Write(w)
		},
		Digest: func() uint64 {
			encodeTable()
			return own.Digest() + other.Digest()
		},
		DigestWithoutWrite: true,
	}
}

// restoreShared gives restoreOther no bytes if the snapshot is of a table alone.
func restoreShared(r io.Reader, table *Table, restoreOther func(io.Reader) error) error {
	var tag [1]byte
	_, err := io.ReadFull(r, tag[:])
	if err != nil {
		return fmt.Errorf("lock table: %w", err)
	}
	if tag[0] != sharedSnapshotTag {
		return errors.Join(table.restoreSnapshot(io.MultiReader(bytes.NewReader(tag[:]), r)), restoreOther(strings.NewReader("")))
	}
	var tableBytes int64
	err = binary.Read(r, binary.LittleEndian, &tableBytes)
	if err != nil {
		return fmt.Errorf("lock table: %w", err)
	}
	err = table.restoreSnapshot(io.LimitReader(r, tableBytes))
	if err != nil {
		return err
	}
	return restoreOther(r)
}
