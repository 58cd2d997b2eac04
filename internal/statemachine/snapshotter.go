package statemachine

import (
	"errors"
	"fmt"
	"io"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/tomcast"
)

type (
	snapshotTaker interface {
		Snapshot() (tomcast.Snapshot, error)
	}
	snapshotRestorer interface{ Restore(io.Reader) error }
	// snapshotter saves and restores the application's state.
	snapshotter interface {
		snapshotTaker
		snapshotRestorer
	}
)

// newSnapshotter returns state if it implements snapshotter, and otherwise a
// snapshotter that encodes it as plain data.
func newSnapshotter[S any](state *S) (snapshotter, error) {
	if custom, ok := any(state).(snapshotter); ok {
		return custom, nil
	}
	_, hasSnapshot := any(state).(snapshotTaker)
	_, hasRestore := any(state).(snapshotRestorer)
	if hasSnapshot || hasRestore {
		return nil, fmt.Errorf("%T has one of Snapshot and Restore, and the other is missing or of another type: remove it", state)
	}
	plain, err := canonical.NewState(state)
	if err != nil {
		return nil, err
	}
	return plainSnapshotter{state: plain}, nil
}

// plainSnapshotter saves a state that has no snapshot methods.
type plainSnapshotter struct{ state *canonical.State }

func (p plainSnapshotter) Snapshot() (tomcast.Snapshot, error) {
	capture, err := p.state.Capture()
	if err != nil {
		return tomcast.Snapshot{}, newTypeError("state", err)
	}
	return tomcast.Snapshot{Write: capture.Write, Digest: capture.Digest, DigestWithoutWrite: true, Schema: p.state.Schema()}, nil
}

func (p plainSnapshotter) Restore(reader io.Reader) error {
	err := p.state.Restore(reader)
	if errors.As(err, new(canonical.DecodeError)) {
		return fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	return err
}
