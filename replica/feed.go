package replica

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

// Event is an applied command, in a feed.
type Event[C any] struct {
	CommandInfo
	// Name is that of the command's type in a [Service], and empty in a [Replica].
	Name string
	// Command belongs to the caller.
	Command C
	// Refused means that the command's handler returned an error.
	Refused bool
}

func (r *base[S]) readFeed[C any](ctx context.Context, after uint64) iter.Seq2[Event[C], error] {
	return func(yield func(Event[C], error) bool) {
		reader := r.node.History(after)
		decoder := new(canonical.Decoder)
		for {
			event, err := r.readEvent(ctx, reader, decoder)
			if err != nil {
				yield(Event[C]{}, err)
				return
			}
			if event == nil {
				continue
			}
			typed := Event[C]{CommandInfo: CommandInfo(event.CommandInfo), Name: event.Name, Command: event.Command.(C), Refused: event.IsRefused}
			if !yield(typed, nil) {
				return
			}
		}
	}
}

// readEvent returns nil if it has only waited, or skipped a command that was not applied.
func (r *base[S]) readEvent(ctx context.Context, reader *tomcast.Reader, decoder *canonical.Decoder) (*statemachine.Event, error) {
	err := ctx.Err()
	if err != nil {
		return nil, err
	}
	message, err := reader.Next()
	if errors.Is(err, io.EOF) {
		return nil, reader.Wait(ctx)
	}
	if err != nil {
		return nil, err
	}
	err = r.node.WaitApplied(ctx, message.Index)
	if err != nil {
		return nil, err
	}
	return r.core.DecodeEvent(decoder, message)
}
