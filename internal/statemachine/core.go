package statemachine

import (
	"fmt"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/tomcast"
)

// Config identifies the node that a [Core] runs on.
type Config struct {
	// ID saves looking up the calls of other nodes' commands. It may be 0 if unknown.
	ID         clock.ProcessID
	AppVersion uint32
	// CallIDBase precedes the first call ID. It must be below 1<<63, and far from
	// that of the node's earlier runs, whose commands may still be delivered.
	CallIDBase uint64
	// AfterStep, if set, is called after each command and each timer.
	AfterStep func(nodeaccess.Step)
}

// Core is one node's copy of the state.
//
// Deliver, OnView, OnTimer, NextDeadline, Snapshot and Restore must run one at a time.
// All but NextDeadline must not overlap with LastIndex or a use of State's result. The
// other methods are safe for concurrent use. A panic in the application propagates to
// the caller.
type Core[S any] struct {
	config       Config
	executors    map[string]executor // by command name
	capabilities []uint64
	calls        callTable
	keyedResults keyedResultLog
	outcomes     outcomeLog

	state       *S
	hooks       hooks
	snapshotter snapshotter
	// isMutating stays set if the application panics or a restore fails.
	isMutating bool
	views      viewTracker
	lastIndex  uint64
	// initialState is a shallow copy, which is kept only for Config.AfterStep.
	initialState *S

	// Scratch space, which keeps each command and result off the heap.
	resultBuffer []byte
	encoder      canonical.Encoder
	decoder      canonical.Decoder
}

// NewCore returns a core that owns state, which must not be nil. The error matches
// [ErrType] and names the field that cannot be replicated, or [tomcast.ErrConfig].
func NewCore[S any](config Config, state *S, commandTypes []AnyCommandType[S]) (core *Core[S], err error) {
	core = &Core[S]{
		config:    config,
		executors: map[string]executor{},
		calls:     callTable{lastID: config.CallIDBase, byID: map[uint64]openCall{}},
		state:     state,
	}
	err = core.addCommandTypes(commandTypes)
	if err != nil {
		return nil, err
	}
	core.hooks, err = findHooks(state)
	if err != nil {
		return nil, err
	}
	core.snapshotter, err = newSnapshotter(state)
	if err != nil {
		return nil, fmt.Errorf("%w; or implement replica.Snapshotter", newTypeError("state", err))
	}
	if config.AfterStep != nil {
		core.initialState = copyInitialState(state)
	}
	return core, nil
}

func (m *Core[S]) addCommandTypes(commandTypes []AnyCommandType[S]) error {
	if len(commandTypes) == 0 || len(commandTypes) > MaxCommandTypes {
		return fmt.Errorf("%w: %d command types are defined: expected 1 to %d", tomcast.ErrConfig, len(commandTypes), MaxCommandTypes)
	}
	for _, commandType := range commandTypes {
		name := commandType.Name()
		if len(name) > MaxCommandNameLength {
			return fmt.Errorf("%w: the command name %.40q has %d bytes: expected at most %d", tomcast.ErrConfig, name, len(name), MaxCommandNameLength)
		}
		if m.executors[name] != nil {
			return fmt.Errorf("%w: two command types are named %q", tomcast.ErrConfig, name)
		}
		executor, err := commandType.newExecutor(m)
		if err != nil {
			return err
		}
		m.executors[name] = executor
	}
	m.collectCapabilities()
	return nil
}

// State returns the state for reading. It fails after an interrupted mutation.
func (m *Core[S]) State() (*S, error) {
	if m.isMutating {
		return nil, fmt.Errorf("%w part-way through a change to the state", tomcast.ErrApplication)
	}
	return m.state, nil
}

// LastIndex returns the index of the last delivered message. After the restore of a
// format 1 snapshot it is 0 until the next one.
func (m *Core[S]) LastIndex() uint64 { return m.lastIndex }

// Deliver applies the command in message, and records its result. An error
// matches [ErrUndecodable]; the state is then unchanged, and the node must stop.
func (m *Core[S]) Deliver(message tomcast.Message) error {
	header, name, body, err := parseCommand(message.Payload)
	if err != nil {
		return newUndecodableCommandError(err)
	}
	if header.minVersion > m.views.appVersion {
		m.lastIndex = message.Index
		m.recordRejection(&message, header.callID)
		return nil
	}
	if header.minVersion > m.config.AppVersion {
		return newUndecodableCommandError(fmt.Errorf("it needs application version %d, and Config.AppVersion is %d", header.minVersion, m.config.AppVersion))
	}
	executor, err := m.findExecutor(name)
	if err != nil {
		return err
	}
	return executor.execute(message, header.callID, body)
}

func (m *Core[S]) findExecutor(name []byte) (executor, error) {
	executor := m.executors[string(name)]
	if executor == nil {
		return nil, newUndecodableCommandError(fmt.Errorf("no command type is named %q", name))
	}
	return executor, nil
}

// HasTimer reports whether the state has NextDeadline and OnTimer. Otherwise the
// core's methods of those names must not be called.
func (m *Core[S]) HasTimer() bool { return m.hooks.timer != nil }

// NextDeadline returns the state's next deadline, or zero if it has none.
func (m *Core[S]) NextDeadline() time.Time { return m.hooks.timer.NextDeadline() }

// OnTimer notifies the state that group time has reached its deadline.
func (m *Core[S]) OnTimer(now time.Time) {
	m.isMutating = true
	m.hooks.timer.OnTimer(now)
	m.isMutating = false
	if m.config.AfterStep != nil {
		m.reportStep(nodeaccess.Step{TimerTime: now, Description: "the timer"})
	}
}

func newTypeError(role string, cause error) error {
	return fmt.Errorf("the %s %w: %w", role, ErrType, cause)
}

func newUndecodableCommandError(cause error) error {
	return fmt.Errorf("a command arrived, and %w: %w", ErrUndecodable, cause)
}
