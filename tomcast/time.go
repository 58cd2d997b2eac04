package tomcast

import (
	"errors"
	"io"
	"time"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
)

// GroupTime returns this node's estimate of the time that a message sent now would
// get as its [Message.GroupTime]. Unlike that, it differs slightly between nodes, so a
// replicated state must not depend on it.
func (n *Node) GroupTime() time.Time {
	var unixMicros uint64
	n.driver.Step(func(e *engine.Engine) { unixMicros = e.GroupTime() })
	return driver.MicrosToTime(unixMicros)
}

// IndexAtTime returns the index of the last message whose [Message.GroupTime] is before
// t, so that [Node.History] after it starts at that time. If messages from t on have
// been dropped, the error is a [*DroppedError].
func (n *Node) IndexAtTime(t time.Time) (uint64, error) {
	unixMicros := driver.TimeToMicros(t)
	for {
		if err := n.Err(); err != nil {
			return 0, err
		}
		store := n.driver.Store()
		base, end := store.Bounds()
		if base.Index > 0 && base.UnixMicros >= unixMicros {
			return 0, &DroppedError{Resume: base.Index}
		}
		entry, err := store.Seek(func(position membership.Position) bool { return position.UnixMicros < unixMicros }).Next()
		switch {
		case errors.Is(err, io.EOF):
			return end.Index, nil
		case errors.Is(err, logstore.ErrDropped):
			continue // compaction overtook the read
		case err != nil:
			n.driver.CheckReadError(store, err)
			return 0, err
		}
		return entry.First - 1, nil
	}
}

func (c *Config) getUnixMicros() uint64 {
	if now := nodeaccess.GetOptions(c).Now; now != nil {
		return driver.TimeToMicros(now())
	}
	return driver.TimeToMicros(time.Now())
}
