package nodeaccess

import "time"

// Step is a command or a timer that a replica has just applied. Its slice and its
// functions are valid only during the call of [Options.AfterStep].
type Step struct {
	// Index is that of the command or, for a timer, of the last command before it.
	Index uint64
	// TimerTime is the group time of a timer, and zero for a command.
	TimerTime   time.Time
	Description string
	// Result is the encoding of the command's result.
	Result []byte

	ComputeDigest func() (StateDigest, error)
	// Reload puts the state through a snapshot and a restore.
	Reload func() error
}

// StateDigest is a hash of a state. Sums are comparable only if the other fields are equal.
type StateDigest struct {
	AppVersion uint32
	Schema     uint64
	Sum        uint64
}
