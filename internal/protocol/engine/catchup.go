package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// maxUnsyncedResponses is how many fetch responses may wait for the disk before
// this node stops asking for more.
const maxUnsyncedResponses = 2

// catchUp is the one transfer that serves view changes, joiners and followers: a
// snapshot if need be, then the entries after this node's position, and then each
// entry as the donor delivers it. A donor that streams is called the upstream. Only
// delivered entries are transferred, so it is safe from any peer at any time.
type catchUp struct {
	donor       *peer
	requestID   uint64
	outstanding bool // the response to requestID has not ended
	streaming   bool // the donor pushes each entry as it delivers it

	// The snapshot being received.
	snapshotEntries, snapshotOffset, snapshotSize uint64
	installingSnapshot                            bool // its last chunk is queued for the disk
	// needsInitialState is set while this node has only the state that it was
	// opened with, which may not be the group's.
	needsInitialState bool

	unsyncedResponses int
	// syncRequestedBytes and syncedBytes are positions in the history.
	syncRequestedBytes, syncedBytes uint64
	// installedEntries is the position of the last snapshot installed.
	installedEntries uint64
	// awaitingRestore is set while the application reads the stored history or that
	// snapshot, which another must not replace meanwhile.
	awaitingRestore bool
}

// cancelFetch increments requestID so that the response to the outstanding Fetch is ignored.
func (c *catchUp) cancelFetch() {
	c.requestID++
	c.outstanding = false
	c.streaming = false
}

// setDonor starts over with another donor, which may be nil.
func (c *catchUp) setDonor(donor *peer) {
	c.cancelFetch()
	c.resetSnapshot()
	c.donor = donor
}

func (c *catchUp) resetSnapshot() {
	c.snapshotEntries = 0
	c.snapshotOffset = 0
	c.snapshotSize = 0
}

// activeDonorID returns the node that has this one's Fetch, or 0.
func (c *catchUp) activeDonorID() clock.ProcessID {
	if c.outstanding {
		return c.donor.id
	}
	return 0
}

func (c *catchUp) isStoringInitialState() bool { return c.needsInitialState && c.awaitingRestore }

func (c *catchUp) canFetch() bool {
	return c.donor != nil && !c.outstanding && !c.installingSnapshot && c.unsyncedResponses < maxUnsyncedResponses
}

func (c *catchUp) newFetch(after membership.Position, follow bool) *wire.Fetch {
	c.requestID++
	c.outstanding = true
	return &wire.Fetch{
		RequestID: c.requestID, After: after, Follow: follow, NeedsInitialState: c.needsInitialState,
		SnapshotEntries: c.snapshotEntries, Offset: c.snapshotOffset,
	}
}

// isExpected reports whether a frame is part of the outstanding response.
func (c *catchUp) isExpected(from *peer, requestID uint64) bool {
	return from == c.donor && c.outstanding && requestID == c.requestID
}

// addChunk reports whether the chunk starts a snapshot or continues the current one.
func (c *catchUp) addChunk(chunk *wire.SnapshotChunk) bool {
	if chunk.Offset != 0 && (chunk.SnapshotEntries != c.snapshotEntries || chunk.Offset != c.snapshotOffset) {
		return false
	}
	c.snapshotEntries = chunk.SnapshotEntries
	c.snapshotOffset = chunk.Offset + uint64(len(chunk.Data))
	c.snapshotSize = chunk.Size
	c.installingSnapshot = c.snapshotOffset >= c.snapshotSize
	return true
}
