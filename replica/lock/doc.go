// Package lock grants named locks as leases with fencing tokens, in the order
// that a tomcast group agrees on.
//
// A [Lease] renews itself, and its context ends before the lock can be granted to
// another holder, provided that the holder is running and that its clock and the
// nodes' run at rates within 5% of each other. A holder can be paused past its
// lease at any instruction, and then only the token protects the resource:
//
//   - For state in the group, keep a [Table] in the state machine and accept a
//     command only if [Table.Check] passes. See [OpenReplica].
//   - For a resource outside the group, use package fence.
//
// [Open] starts a node that serves locks. Package remote reaches one over HTTP.
package lock
