package engine

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// A capability is a hash of something that an application can decode, such as a
// command's field. Each node names its own in the first heartbeat of a link. It also
// names those that all its peers share whenever that changes, because non-voters have
// no links to each other. A node that names none decodes nothing, and so lacks nothing.

// FindNodeLacking returns a connected node that lacks one of the sorted capabilities,
// or has a peer that does. It returns 0 if there is none.
func (e *Engine) FindNodeLacking(capabilities []uint64) clock.ProcessID {
	var indirect clock.ProcessID
	for _, p := range e.peers.all {
		switch {
		case !e.peers.canReplicateWith(p) || len(p.capabilities) == 0:
		case len(intersect(capabilities, p.capabilities)) < len(capabilities):
			return p.id
		case len(intersect(capabilities, p.commonCapabilities)) < len(capabilities) && p.status.Mode == wire.ModeVoter:
			indirect = p.id
		}
	}
	return indirect
}

// updateCommonCapabilities is called when a peer has connected or disconnected.
func (e *Engine) updateCommonCapabilities() {
	common := e.cfg.Capabilities
	for _, p := range e.peers.all {
		if e.peers.canReplicateWith(p) && len(p.capabilities) > 0 {
			common = intersect(common, p.capabilities)
		}
	}
	if slices.Equal(common, e.commonCapabilities) {
		return
	}
	e.commonCapabilities = common
	for _, p := range e.peers.all {
		p.hasOwnCapabilities = false
	}
	e.heartbeat.scheduleForAll()
}

// intersect returns the elements of a that are in the sorted b.
func intersect(a, b []uint64) []uint64 {
	return slices.DeleteFunc(slices.Clone(a), func(capability uint64) bool {
		_, found := slices.BinarySearch(b, capability)
		return !found
	})
}
