// Package statemachine is the deterministic core of package replica. It encodes
// commands, applies delivered messages to the application's state, routes results
// to their callers, and takes and restores snapshots.
//
// It starts no goroutine, waits for nothing and knows no node, so a replica and
// the simulator drive the same code.
package statemachine

import "errors"

// Package replica exports and documents these errors.
var (
	ErrType        = errors.New("cannot be replicated")
	ErrVersion     = errors.New("the command needs a newer application version")
	ErrUndecodable = errors.New("this replica cannot decode it")
	ErrRefused     = errors.New("the command was refused")
)

// Application is a pointer to a state S that applies commands C. It may also
// have the optional methods that package replica documents.
type Application[S, C, R any] interface {
	*S
	Apply(command C) R
}

// Machine is a [Core] with one unnamed command type, which the state's Apply executes.
type Machine[S, C, R any] struct {
	*Core[S]
	Command *CommandType[S, C, R]
}

// New returns a machine that owns state, which must not be nil. The error matches
// [ErrType] and names the field that cannot be replicated.
func New[S, C, R any, A Application[S, C, R]](config Config, state A) (*Machine[S, C, R], error) {
	apply := func(state *S, _ CommandInfo, command C) (R, error) { return A(state).Apply(command), nil }
	command := NewCommandType("", apply)
	core, err := NewCore(config, (*S)(state), []AnyCommandType[S]{command})
	if err != nil {
		return nil, err
	}
	return &Machine[S, C, R]{Core: core, Command: command}, nil
}

// EncodeCommand is [CommandType.Encode].
func (m *Machine[S, C, R]) EncodeCommand(command C, callID uint64) (*CommandBuffer[C], error) {
	return m.Command.Encode(command, callID)
}

// KeyedResult is [CommandType.FindKeyedResult].
func (m *Machine[S, C, R]) KeyedResult(index uint64) (R, error) {
	return m.Command.FindKeyedResult(m.Core, index)
}
