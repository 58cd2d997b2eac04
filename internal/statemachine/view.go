package statemachine

import "github.com/tomcast/tomcast/tomcast"

// viewID is what a snapshot records of the last view applied to its state.
type viewID struct{ epoch, recoveredMicros uint64 }

// viewTracker follows the views in the delivery order.
type viewTracker struct {
	last viewID
	// appVersion is the version gate: a command whose MinVersion exceeds it is
	// rejected. Every replica has the same value at the same index.
	appVersion uint32
	// expectsRepeat is set from a restore until the next view, which the node
	// takes from the snapshot. Otherwise a view is repeated only when its AppVersion
	// changes: two consecutive views in a format 1 log may have equal IDs, and both must be applied.
	expectsRepeat bool
}

// advance records view, and reports whether the state has yet to apply it.
func (t *viewTracker) advance(view tomcast.View) (isNew bool) {
	id := viewID{epoch: view.Epoch, recoveredMicros: uint64(view.Recovered.UnixMicro())}
	isRepeat := id == t.last && (t.expectsRepeat || view.AppVersion != t.appVersion)
	*t = viewTracker{last: id, appVersion: view.AppVersion}
	return !isRepeat
}

// OnView moves the version gate, and passes a new view to the application.
func (m *Core[S]) OnView(view tomcast.View) {
	isNew := m.views.advance(view)
	if !isNew || m.hooks.applyView == nil {
		return
	}
	m.isMutating = true
	m.hooks.applyView(view)
	m.isMutating = false
}
