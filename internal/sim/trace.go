package sim

import (
	"fmt"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

func describeEntry(entry *history.Entry) string {
	kind := [...]string{"update", "view", "checkpoint", "removal", "no-op", "state check", "version gate", "timer"}[entry.Kind]
	return fmt.Sprintf("%s %v of epoch %v (n%d #%d)", kind, entry.Timestamp, entry.Epoch, entry.Sender(), entry.Sequence)
}

func describeEvent(event engine.Event) string {
	if event.Kind == engine.EventViewEstablished {
		return fmt.Sprintf("%s %v, cause %s", event.Kind, event.Members, event.Cause)
	}
	return fmt.Sprintf("%s, peer n%d, cause %q, index %d, error %v", event.Kind, event.Peer, event.Cause, event.Index, event.Err)
}

// traceFrame leaves out heartbeats and bare acks, which would hide the rest.
func (s *simulation) traceFrame(to, from clock.ProcessID, frame wire.Frame) {
	if !s.tracing {
		return
	}
	var text string
	switch f := frame.(type) {
	case *wire.Order:
		if f.Entry != nil {
			text = describeEntry(f.Entry)
		}
	case *wire.Forward:
		text = fmt.Sprintf("forward #%d for epoch %v", f.Entry.Sequence, f.Epoch)
	case *wire.Prepare:
		text = fmt.Sprintf("prepare %v for %v", f.Epoch, f.Members.Processes())
	case *wire.Promise:
		text = fmt.Sprintf("promise %v: installed %v, at entry %d with %d more", f.Epoch, f.Installed.Epoch, f.Delivered.Entries, len(f.Undelivered))
	case *wire.PrepareReject:
		text = fmt.Sprintf("rejection of %v", f.Epoch)
	case *wire.Install:
		text = fmt.Sprintf("install %v: entry %d and %d more", f.View.Epoch, f.DeliveredPrefix.Entries, len(f.Undelivered))
	case *wire.InstallAck:
		text = fmt.Sprintf("install ack %v", f.Epoch)
	case *wire.Fetch:
		text = fmt.Sprintf("fetch after entry %d", f.After.Entries)
	case *wire.FetchDone:
		text = fmt.Sprintf("fetch result %d", f.Result)
	case *wire.SnapshotChunk:
		text = fmt.Sprintf("snapshot %d from byte %d", f.SnapshotEntries, f.Offset)
	}
	if text != "" {
		s.logf(to, "<- n%d %s", from, text)
	}
}
