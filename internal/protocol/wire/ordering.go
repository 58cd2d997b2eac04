package wire

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/tomcast/order"
)

// Order carries the ordering core's message: an update, an ack or both.
type Order struct {
	Epoch  membership.Epoch
	Sent   clock.Time
	Ack    *order.Ack
	Number uint64 // of the update, among its issuer's in this view
	Entry  *history.Entry
}

// Forward asks the upstream to stamp and issue a follower's entry. It is dropped
// unless the view of Epoch is active there.
type Forward struct {
	Epoch membership.Epoch
	Entry *history.Entry
}

// ReadProbe asks a voter to confirm that it has promised no epoch above Epoch.
type ReadProbe struct {
	Epoch membership.Epoch
	Round uint64
}

// ReadProbeAck is that confirmation.
type ReadProbeAck ReadProbe

// ReadRequest asks the upstream for a read index on behalf of a follower's reads.
type ReadRequest struct{ Round uint64 }

// ReadResponse says that the reads of Round are linearizable once the follower
// has applied that number of entries.
type ReadResponse struct{ Round, Entries uint64 }

func (*Order) kind() kind        { return kindOrder }
func (*Forward) kind() kind      { return kindForward }
func (*ReadProbe) kind() kind    { return kindReadProbe }
func (*ReadProbeAck) kind() kind { return kindReadProbeAck }
func (*ReadRequest) kind() kind  { return kindReadRequest }
func (*ReadResponse) kind() kind { return kindReadResponse }

func (f *Order) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	codec.Uint(c, &f.Sent)
	codec.Optional(c, &f.Ack, func(c *codec.Coder, ack *order.Ack) {
		codec.Slice(c, &ack.Counts, 2*membership.MaxVoters, codec.Uint)
		codec.Uint(c, &ack.Issued)
	})
	codec.Uint(c, &f.Number)
	if f.Number != 0 {
		codeEntryHeader(c, &f.Entry)
	}
}

func (f *Forward) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	codeEntryHeader(c, &f.Entry)
}

func (f *ReadProbe) Code(c *codec.Coder) {
	f.Epoch.Code(c)
	codec.Uint(c, &f.Round)
}

func (f *ReadProbeAck) Code(c *codec.Coder) { (*ReadProbe)(f).Code(c) }
func (f *ReadRequest) Code(c *codec.Coder)  { codec.Uint(c, &f.Round) }

func (f *ReadResponse) Code(c *codec.Coder) {
	codec.Uint(c, &f.Round)
	codec.Uint(c, &f.Entries)
}
