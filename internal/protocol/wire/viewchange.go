package wire

import (
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// Prepare invites Members to a new view. Group is 0 to bootstrap one.
type Prepare struct {
	Epoch   membership.Epoch
	Group   membership.GroupID
	Members membership.VoterSet
	// ChangesVoters marks a view that must be given time however slow a member
	// is, because a store can get its vote in no other way.
	ChangesVoters bool
}

// Promise accepts a Prepare.
type Promise struct {
	Epoch membership.Epoch
	membership.Promise
}

// PrepareReject declines a Prepare, so that its sender need not wait for a timeout.
type PrepareReject struct{ Epoch membership.Epoch }

// Install sends the new view and its base to the members.
type Install struct{ membership.Plan }

// InstallAck says that the view and its base are on the sender's disk.
type InstallAck struct{ Epoch membership.Epoch }

// EntryRequest asks a member for undelivered entries of the base. The response
// stops once it has reached MaxBytes, so that a large base cannot overrun the link.
type EntryRequest struct {
	Epoch    membership.Epoch
	MaxBytes uint64
	IDs      []membership.EntryID
}

// EntryResponse answers an EntryRequest, with one entry in each frame.
type EntryResponse struct {
	Epoch membership.Epoch
	Entry *history.Entry
}

func (*Prepare) kind() kind       { return kindPrepare }
func (*Promise) kind() kind       { return kindPromise }
func (*PrepareReject) kind() kind { return kindPrepareReject }
func (*Install) kind() kind       { return kindInstall }
func (*InstallAck) kind() kind    { return kindInstallAck }
func (*EntryRequest) kind() kind  { return kindEntryRequest }
func (*EntryResponse) kind() kind { return kindEntryResponse }

func (f *Prepare) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	codec.Uint(c, &f.Group)
	f.Members.Code(c)
	c.Bool(&f.ChangesVoters)
}

func (f *Promise) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	f.Promise.Code(c)
}

func (f *PrepareReject) Code(c *codec.Coder) { f.Epoch.Code(c) }
func (f *InstallAck) Code(c *codec.Coder)    { f.Epoch.Code(c) }

func (f *EntryRequest) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	codec.Uint(c, &f.MaxBytes)
	codec.Values(c, &f.IDs, membership.MaxUndelivered)
}

func (f *EntryResponse) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	codeEntryHeader(c, &f.Entry)
}
