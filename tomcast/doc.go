// Package tomcast delivers the same messages in the same order on every node of
// a group: uniform total order broadcast. Any node sends, and there is no leader.
//
// [Open] starts a node. [Node.Multicast] sends a message and returns once it has
// been delivered here; [Node.Send] only queues it. Every node's [Config.Deliver]
// then sees it at the same index. Each sender's messages keep their order, and
// a message sent after another was delivered comes after it. A read of the
// application's state after [Node.Barrier] is linearizable.
//
// For a typed state machine with results, reads and automatic snapshots, use
// package replica, which is built on this one.
//
// # Roles
//
// The group works while a majority of its voters is up. The voters that keep up
// are the members of the current [View], and are always a majority. With
// [Config.Dir], a message is on the disk of every member before any node delivers it.
//
// A slow or distant voter becomes a follower, for which no member waits, and is
// readmitted when it keeps pace. [Config.NonVoter] makes a node a follower for
// good. A follower receives, sends and reads through the same calls as a member,
// and calls in progress continue through a change of [Role].
//
// # Errors
//
// A failed send matches one of [ErrNotSent], [ErrOutcomeUnknown] and
// [ErrResultUnavailable]. To retry safely after an unknown outcome, send with a
// [Key] through [Node.MulticastBatch]. Calls wait while there is no majority, so
// give each a deadline. [Node.Done] is closed when a node stops, and [Node.Err]
// says why.
//
// # Callbacks
//
// Deliver, OnView, NextDeadline, OnTimer, Snapshot and Restore run one at a time on
// one goroutine. A panic in any stops the node, and [Node.Err] names the index. They
// may call the node, but a call that would have to wait for delivery fails with
// [ErrInCallback].
//
// For replicas to agree, the state must depend only on what the callbacks are
// given: use [Message.GroupTime] in place of the local clock. Skip side effects,
// such as a follow-up Send, when [Message.Replay] is set. After a crash a side
// effect may still repeat, so make it idempotent.
package tomcast
