package replica

import (
	"io"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// withStateLock runs mutate while reads are excluded. It unlocks after a panic too.
func (r *base[S]) withStateLock(mutate func()) {
	r.stateMu.Lock()
	defer r.stateMu.Unlock()
	mutate()
}

func (r *base[S]) deliverMessage(message tomcast.Message) {
	var err error
	r.withStateLock(func() { err = r.core.Deliver(message) })
	if err != nil {
		panic(err) // the node recovers it, and stops with the error and the index
	}
	if r.config.Deliver != nil {
		r.config.Deliver(message)
	}
}

func (r *base[S]) deliverView(view tomcast.View) {
	r.withStateLock(func() { r.core.OnView(view) })
	r.publishViewVersion(view.AppVersion)
	if r.config.OnView != nil {
		r.config.OnView(view)
	}
}

func (r *base[S]) fireTimer(now time.Time) {
	r.withStateLock(func() { r.core.OnTimer(now) })
}

// takeSnapshot excludes reads, because cloning a copy-on-write structure modifies it.
func (r *base[S]) takeSnapshot() (snapshot tomcast.Snapshot, err error) {
	r.withStateLock(func() { snapshot, err = r.core.Snapshot() })
	return snapshot, err
}

func (r *base[S]) restoreSnapshot(reader io.Reader) (err error) {
	r.withStateLock(func() { err = r.core.Restore(reader) })
	return err
}
