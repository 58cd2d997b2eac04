package wire

import (
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// Fetch asks for delivered history. The response is a run of CatchUpEntry frames,
// or one SnapshotChunk if that history has been compacted, and then a FetchDone.
type Fetch struct {
	RequestID uint64
	After     membership.Position
	// Follow asks the donor to keep pushing entries as it delivers them. It does
	// so if After is recent, until the follower falls behind.
	Follow bool
	// NeedsInitialState asks for a snapshot even if all entries are still there.
	NeedsInitialState bool
	// SnapshotEntries and Offset continue the transfer of the snapshot at that position.
	SnapshotEntries, Offset uint64
}

// CatchUpEntry is the next delivered entry.
type CatchUpEntry struct {
	RequestID uint64
	// FullyAcked means that the donor saw every member of the view acknowledge it.
	FullyAcked bool
	Entry      *history.Entry
}

// SnapshotChunk is a piece of a snapshot file.
type SnapshotChunk struct {
	RequestID       uint64
	SnapshotEntries uint64
	Size, Offset    uint64
	// Confirmed means that a majority of the voters had the snapshot's state.
	Confirmed bool
	Data      []byte
}

// FetchDone ends the response to a Fetch, unless its result is FetchStreaming.
type FetchDone struct {
	RequestID uint64
	Result    FetchResult
}

// FetchResult says how a Fetch went.
type FetchResult uint8

const (
	FetchMore      FetchResult = iota // there is more: ask again
	FetchCaughtUp                     // that was all that the donor has
	FetchForked                       // After is not on the donor's history
	FetchFailed                       // the donor could not read its own files
	FetchStreaming                    // entries follow as the donor delivers them
)

func (*Fetch) kind() kind         { return kindFetch }
func (*CatchUpEntry) kind() kind  { return kindCatchUpEntry }
func (*SnapshotChunk) kind() kind { return kindSnapshotChunk }
func (*FetchDone) kind() kind     { return kindFetchDone }

func (f *Fetch) Code(c *codec.Coder) {
	codec.Uint(c, &f.RequestID)
	f.After.Code(c)
	c.Bool(&f.Follow)
	c.Bool(&f.NeedsInitialState)
	codec.Uint(c, &f.SnapshotEntries)
	codec.Uint(c, &f.Offset)
}

func (f *CatchUpEntry) Code(c *codec.Coder) {
	codec.Uint(c, &f.RequestID)
	c.Bool(&f.FullyAcked)
	codeEntryHeader(c, &f.Entry)
}

func (f *SnapshotChunk) Code(c *codec.Coder) {
	codec.Uint(c, &f.RequestID)
	codec.Uint(c, &f.SnapshotEntries)
	codec.Uint(c, &f.Size)
	codec.Uint(c, &f.Offset)
	c.Bool(&f.Confirmed)
}

func (f *SnapshotChunk) codeBody(c *codec.Coder) {
	checksum := history.Checksum(f.Data)
	codec.Uint(c, &checksum)
	c.BytesHead(&f.Data)
	if c.Decoding() {
		c.Require(checksum == history.Checksum(f.Data), "a snapshot chunk does not match its checksum")
	}
}

func (f *FetchDone) Code(c *codec.Coder) {
	codec.Uint(c, &f.RequestID)
	codec.Uint(c, &f.Result)
}
