package client

import "github.com/tomcast/tomcast/internal/httpapi"

// Error is the type, as a pointer, of a failure that the nodes reported or that kept the
// client from reaching them. It also matches the error of a context that ended the call.
// Its fields are:
//
//   - Code, a [Code], which is stable, and Message, which is not.
//   - Outcome, an [Outcome] that covers all the attempts.
//   - LastIndex, a *uint64: with [ConditionFailed], the topic's actual last index.
//   - Resume, a *uint64: with [Dropped], the lowest [ReadOptions.After] that works.
//
// After an error of any other type, nothing was sent.
type Error = httpapi.Error

// Code identifies a kind of [Error]. docs/http.md lists them all.
type Code = httpapi.Code

// The codes that programs most often handle.
const (
	// ConditionFailed means that [SendOptions.IfLastIndex] was not the topic's last index.
	ConditionFailed Code = httpapi.ConditionFailed
	// TopicsFull means that a new topic would exceed the group's limit.
	TopicsFull Code = httpapi.TopicsFull
	// KeyConflict means that [SendOptions.Key] was first used for a different send.
	KeyConflict Code = httpapi.KeyConflict
	// TooLarge means that a message or a batch is over its limit.
	TooLarge Code = httpapi.TooLarge
	// Dropped means that retention has dropped messages that a read needs.
	Dropped Code = httpapi.Dropped
	// Lost means that a recovery lost the message at [ReadOptions.After].
	Lost Code = httpapi.Lost
	// GroupChanged means that the group was recovered or bootstrapped again during a read.
	GroupChanged Code = httpapi.GroupChanged
)

// Outcome says whether a failed send took effect.
type Outcome = httpapi.Outcome

// The outcomes.
const (
	// NotSent means that the messages will never be delivered.
	NotSent Outcome = httpapi.NotSent
	// Unknown means that they may be. Retry only with the same [SendOptions.Key].
	Unknown Outcome = httpapi.Unknown
	// Delivered means that they were, at an index that the node cannot determine.
	Delivered Outcome = httpapi.Delivered
)
