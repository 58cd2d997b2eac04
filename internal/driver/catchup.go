package driver

import (
	"errors"
	"io"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// CatchUpServer answers the Fetch requests of one peer from the store. It holds
// no file open, and is not safe for concurrent use.
type CatchUpServer struct {
	store            *logstore.Store
	peer             clock.ProcessID
	maxResponseBytes uint64

	// The last response ended at position, where the next is likely to start.
	position membership.Position
	cursor   *logstore.Cursor
	chunks   *snapshot.ChunkReader
}

// NewCatchUpServer returns a server whose responses exceed maxResponseBytes by at most one entry.
func NewCatchUpServer(store *logstore.Store, peer clock.ProcessID, maxResponseBytes uint64) *CatchUpServer {
	return &CatchUpServer{store: store, peer: peer, maxResponseBytes: maxResponseBytes}
}

// Serve answers a request for a position that the store has reached. It may
// block on the disk. Send the frames even with an error, which is about the
// local files.
func (s *CatchUpServer) Serve(request *wire.Fetch) ([]wire.Frame, error) {
	if s.needsSnapshot(request) {
		frames, err := s.readSnapshotChunk(request)
		return appendFetchDone(frames, request, wire.FetchMore, err), err
	}
	frames, result, err := s.readEntries(request)
	if err != nil || result != wire.FetchMore {
		s.cursor = nil
	}
	if errors.Is(err, logstore.ErrDropped) {
		frames, err = s.readSnapshotChunk(request)
	}
	return appendFetchDone(frames, request, result, err), err
}

func appendFetchDone(frames []wire.Frame, request *wire.Fetch, result wire.FetchResult, err error) []wire.Frame {
	if err != nil {
		return []wire.Frame{&wire.FetchDone{RequestID: request.RequestID, Result: wire.FetchFailed}}
	}
	return append(frames, &wire.FetchDone{RequestID: request.RequestID, Result: result})
}

// needsSnapshot reports whether the peer must start from a snapshot, even if all the
// entries that it lacks are still there.
func (s *CatchUpServer) needsSnapshot(request *wire.Fetch) bool {
	if request.After.Entries < s.store.Verification().MinSeedEntries {
		return true
	}
	if !request.NeedsInitialState {
		return false
	}
	seed, found := s.store.SeedSnapshot()
	return found && seed.HasState
}

func (s *CatchUpServer) readEntries(request *wire.Fetch) (frames []wire.Frame, result wire.FetchResult, err error) {
	if s.cursor == nil || s.position != request.After {
		if err := s.seek(request.After.Entries); err != nil {
			return nil, wire.FetchMore, err
		}
	}
	if s.position != request.After { // the history hashes differ
		return nil, wire.FetchForked, nil
	}
	for s.position.Bytes-request.After.Bytes < s.maxResponseBytes {
		delivery, err := s.cursor.Next()
		if errors.Is(err, io.EOF) {
			return frames, wire.FetchCaughtUp, nil
		}
		if err != nil {
			return nil, wire.FetchMore, err
		}
		frames = append(frames, &wire.CatchUpEntry{RequestID: request.RequestID, Entry: delivery.Entry})
		s.position = delivery.After
	}
	return frames, wire.FetchMore, nil
}

// seek moves to the local position after entryCount entries.
func (s *CatchUpServer) seek(entryCount uint64) error {
	base, _ := s.store.Bounds()
	switch {
	case entryCount < base.Entries:
		return logstore.ErrDropped
	case entryCount == base.Entries:
		s.cursor = s.store.ReadAfter(entryCount)
		s.position = base
		return nil
	}
	s.cursor = s.store.ReadAfter(entryCount - 1)
	previous, err := s.cursor.Next()
	s.position = previous.After
	return err
}

// readSnapshotChunk continues the requested snapshot, or starts the seed
// snapshot. It returns no frame if compaction interfered, and the peer asks again.
func (s *CatchUpServer) readSnapshotChunk(request *wire.Fetch) ([]wire.Frame, error) {
	info, found := s.store.FindSnapshot(request.SnapshotEntries)
	offset := min(request.Offset, uint64(info.Size))
	if !found || offset == 0 {
		info, found = s.store.SeedSnapshot()
	}
	if !found || info.Entries <= request.After.Entries && !request.NeedsInitialState {
		return nil, nil
	}
	verification := s.store.Verification()
	isConfirmed := !info.HasState || info.Entries <= verification.ConfirmedEntries
	if verification.Disputed && !isConfirmed {
		return nil, errDisputedSnapshot
	}
	s.store.PinSnapshot(s.peer, info)
	if s.chunks == nil || !s.chunks.Info().IsSameFile(info) {
		s.chunks = s.store.NewSnapshotReader(info)
	}
	data, err := s.chunks.ReadChunk(int64(offset), int64(s.maxResponseBytes))
	if errors.Is(err, logstore.ErrDropped) {
		return nil, nil
	}
	return []wire.Frame{&wire.SnapshotChunk{
		RequestID: request.RequestID, SnapshotEntries: info.Entries, Size: uint64(info.Size), Offset: offset, Data: data, Confirmed: isConfirmed,
	}}, err
}
