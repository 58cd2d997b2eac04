package replica

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

// CommandInfo describes a command's message. It is the same on every replica.
type CommandInfo struct {
	Index uint64
	// GroupTime is the time to use in place of [time.Now]. It never goes back.
	GroupTime time.Time
	// Sender is the node at which the command was submitted.
	Sender clock.ProcessID
}

// CommandSet lists the command types of a state S, up to 1,024. The zero value is
// empty. Define them all before Open, usually in package-level variables.
type CommandSet[S any] struct {
	types []statemachine.AnyCommandType[S]
}

// CommandType is a command C with the result R, in a [CommandSet] of the state S.
type CommandType[S, C, R any] struct {
	definition *statemachine.CommandType[S, C, R]
}

// Define adds a command type, which handler applies under the rules of [Machine].
// Commands are stored under name, of at most 255 bytes, so never change it. The empty
// name is that of the commands that a [Replica] has stored.
//
// An error from handler is a refusal, which the submitter gets along with the result. It
// undoes nothing. The submitter's error has the same text, and [errors.Is] matches it
// with [ErrRefused], and with any error that has the text of the refusal or of one that
// the refusal wraps. Sentinel errors therefore work at every replica.
func (s *CommandSet[S]) Define[C, R any](name string, handler func(state *S, info CommandInfo, command C) (R, error)) CommandType[S, C, R] {
	definition := statemachine.NewCommandType(name, func(state *S, info statemachine.CommandInfo, command C) (R, error) {
		return handler(state, CommandInfo(info), command)
	})
	s.types = append(s.types, definition)
	return CommandType[S, C, R]{definition}
}

// Match returns the command in an event of [Service.Feed], if it is of this type.
func (t CommandType[S, C, R]) Match(event Event[any]) (command C, isMatch bool) {
	if t.definition != nil && event.Name == t.definition.Name() {
		command, isMatch = event.Command.(C)
	}
	return command, isMatch
}

// Service is a [Replica] with several command types, each with its own result. Its
// methods are safe for concurrent use.
type Service[S any] struct{ base[S] }

// Open is the package's [Open], for a state with the command types in s.
func (s *CommandSet[S]) Open(cfg tomcast.Config, state *S) (*Service[S], error) {
	coreConfig, err := newCoreConfig(cfg, state)
	if err != nil {
		return nil, err
	}
	core, err := statemachine.NewCore(coreConfig, state, s.types)
	if err != nil {
		return nil, err
	}
	service := new(Service[S])
	err = service.open(cfg, core)
	if err != nil {
		return nil, err
	}
	return service, nil
}

// Submit is [Replica.Submit]. An error may also be a refusal, which matches [ErrRefused].
func (s *Service[S]) Submit[C, R any](ctx context.Context, commandType CommandType[S, C, R], command C) (R, error) {
	return s.SubmitOnce(ctx, tomcast.Key{}, commandType, command)
}

// SubmitWithReceipt is [Replica.SubmitWithReceipt]. A refusal has a receipt too.
func (s *Service[S]) SubmitWithReceipt[C, R any](ctx context.Context, commandType CommandType[S, C, R], command C) (R, tomcast.Receipt, error) {
	return s.SubmitOnceWithReceipt(ctx, tomcast.Key{}, commandType, command)
}

// SubmitOnce is [Replica.SubmitOnce]. A retry of a refused command gets the same refusal.
func (s *Service[S]) SubmitOnce[C, R any](ctx context.Context, key tomcast.Key, commandType CommandType[S, C, R], command C) (result R, err error) {
	result, _, err = s.SubmitOnceWithReceipt(ctx, key, commandType, command)
	return result, err
}

// SubmitOnceWithReceipt is [Replica.SubmitOnceWithReceipt].
func (s *Service[S]) SubmitOnceWithReceipt[C, R any](ctx context.Context, key tomcast.Key, commandType CommandType[S, C, R], command C) (result R, receipt tomcast.Receipt, err error) {
	err = commandType.checkDefinedIn(s)
	if err != nil {
		return result, receipt, wrapNotSent(err)
	}
	return s.submit(ctx, key, commandType.definition, command)
}

// Send is [Replica.Send].
func (s *Service[S]) Send[C, R any](ctx context.Context, commandType CommandType[S, C, R], command C) (Pending[R], error) {
	err := commandType.checkDefinedIn(s)
	if err != nil {
		return Pending[R]{}, wrapNotSent(err)
	}
	return s.send(ctx, commandType.definition, command)
}

// Feed is [Replica.Feed], for commands of every type. [CommandType.Match] selects one.
func (s *Service[S]) Feed(ctx context.Context, after uint64) iter.Seq2[Event[any], error] {
	return s.readFeed[any](ctx, after)
}

func (t CommandType[S, C, R]) checkDefinedIn(service *Service[S]) error {
	if t.definition == nil {
		return fmt.Errorf("%w: the CommandType is zero: expected a result of CommandSet.Define", tomcast.ErrConfig)
	}
	return t.definition.CheckDefinedIn(service.core)
}
