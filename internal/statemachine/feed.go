package statemachine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/tomcast"
)

// Event is a command from the history.
type Event struct {
	CommandInfo
	Name      string
	Command   any
	IsRefused bool
}

// DecodeEvent decodes a message that the core has been given or has skipped by a
// restore. It returns nil for a command that the version gate rejected. The error
// matches [ErrUndecodable], or is a [*tomcast.DroppedError].
func (m *Core[S]) DecodeEvent(decoder *canonical.Decoder, message tomcast.Message) (*Event, error) {
	outcome, err := m.outcomes.find(message.Index)
	if err != nil || outcome == outcomeRejected {
		return nil, err
	}
	_, name, body, err := parseCommand(message.Payload)
	if err != nil {
		return nil, newUndecodableCommandError(err)
	}
	executor, err := m.findExecutor(name)
	if err != nil {
		return nil, err
	}
	command, err := executor.decode(decoder, body)
	if err != nil {
		return nil, newUndecodableCommandError(err)
	}
	return &Event{CommandInfo: newCommandInfo(&message), Name: string(name), Command: command, IsRefused: outcome == outcomeRefused}, nil
}

// outcome is the disposition of a command, which its message does not show.
type outcome uint8

const (
	outcomeApplied  outcome = iota
	outcomeRefused          // by its handler
	outcomeRejected         // by the version gate
)

const (
	outcomeBlockSize = 64
	// maxOutcomeBlocks takes 6 MiB, and covers at least the latest 16,777,216 commands.
	maxOutcomeBlocks = 1 << 18
)

// outcomeLog is a sparse bitmap of the commands whose outcome is not outcomeApplied.
// A sealed block is never modified, so a snapshot captures the log in constant time.
type outcomeLog struct {
	mu sync.Mutex
	outcomes
}

type outcomes struct {
	// evictedIndex is the highest index whose outcome has been evicted.
	evictedIndex uint64
	sealed       []outcomeBlock // in ascending order of number
	open         outcomeBlock
}

// outcomeBlock covers the indexes from number*outcomeBlockSize, with one bit each.
type outcomeBlock struct{ number, refusedBits, rejectedBits uint64 }

func (l *outcomeLog) add(index uint64, value outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	number := index / outcomeBlockSize
	if number != l.open.number {
		l.sealed = append(l.sealed, l.open)
		l.open = outcomeBlock{number: number}
	}
	if len(l.sealed) > maxOutcomeBlocks {
		l.evictedIndex = (l.sealed[0].number+1)*outcomeBlockSize - 1
		l.sealed = l.sealed[1:]
	}
	bit := uint64(1) << (index % outcomeBlockSize)
	if value == outcomeRefused {
		l.open.refusedBits |= bit
	} else {
		l.open.rejectedBits |= bit
	}
}

func (l *outcomeLog) find(index uint64) (outcome, error) {
	captured := l.capture()
	if index <= captured.evictedIndex {
		return 0, &tomcast.DroppedError{After: index - 1, Resume: captured.evictedIndex}
	}
	number := index / outcomeBlockSize
	block := captured.open
	if block.number != number {
		position, exists := slices.BinarySearchFunc(captured.sealed, number, func(block outcomeBlock, number uint64) int {
			return cmp.Compare(block.number, number)
		})
		if !exists {
			return outcomeApplied, nil
		}
		block = captured.sealed[position]
	}
	bit := uint64(1) << (index % outcomeBlockSize)
	switch {
	case block.refusedBits&bit != 0:
		return outcomeRefused, nil
	case block.rejectedBits&bit != 0:
		return outcomeRejected, nil
	}
	return outcomeApplied, nil
}

// capture returns the current outcomes, which the caller must not modify.
func (l *outcomeLog) capture() outcomes {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.outcomes
}

func (l *outcomeLog) replace(restored outcomes) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outcomes = restored
}
