package statemachine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/tomcast"
)

// maxCapabilities is the number of capabilities that a node can announce.
const maxCapabilities = 4096

// executor is a *[typedExecutor] with any type arguments.
type executor interface {
	execute(message tomcast.Message, callID uint64, body []byte) error
	// decode is safe for concurrent use, each caller with its own decoder.
	decode(decoder *canonical.Decoder, body []byte) (command any, err error)
	// buildFeatures keeps and returns at most maxCount features of the command type.
	buildFeatures(maxCount int) []canonical.Feature
}

// typedExecutor applies the commands of one type to one core's state.
type typedExecutor[S, C, R any] struct {
	*CommandType[S, C, R]
	core     *Core[S]
	features *canonical.FeatureTree[C]

	// The command being applied and its outcome, kept off the heap.
	command C
	result  R
	refusal *refusal
}

func (t *CommandType[S, C, R]) newExecutor(core *Core[S]) (executor, error) {
	return &typedExecutor[S, C, R]{CommandType: t, core: core}, t.typeErr
}

func (e *typedExecutor[S, C, R]) execute(message tomcast.Message, callID uint64, body []byte) error {
	core := e.core
	err := e.commandCodec.Decode(&core.decoder, body, &e.command)
	if err != nil {
		return newUndecodableCommandError(err)
	}
	core.isMutating = true
	if core.hooks.beforeApply != nil {
		core.hooks.beforeApply(message)
	}
	e.result, err = e.apply(core.state, newCommandInfo(&message), e.command)
	e.refusal = nil
	if err != nil {
		e.refusal = newRefusal(err)
		core.outcomes.add(message.Index, outcomeRefused)
	}
	core.isMutating = false
	core.lastIndex = message.Index
	e.recordResult(&message, callID)
	if core.config.AfterStep != nil {
		core.reportStep(nodeaccess.Step{Description: "the " + e.describe(), Result: e.encodeOutcome()})
	}
	return nil
}

func newCommandInfo(message *tomcast.Message) CommandInfo {
	return CommandInfo{Index: message.Index, GroupTime: message.GroupTime, Sender: message.Sender}
}

func (e *typedExecutor[S, C, R]) decode(decoder *canonical.Decoder, body []byte) (any, error) {
	var command C
	err := e.commandCodec.Decode(decoder, body, &command)
	return command, err
}

func (e *typedExecutor[S, C, R]) buildFeatures(maxCount int) []canonical.Feature {
	e.features = e.commandCodec.NewFeatureTree(cmp.Or(e.name, "command"), maxCount)
	return e.features.All
}

// collectCapabilities shares maxCapabilities equally among the command types, if
// they have more features than that.
func (m *Core[S]) collectCapabilities() {
	for _, maxCount := range []int{maxCapabilities, maxCapabilities / len(m.executors)} {
		m.capabilities = nil
		for _, executor := range m.executors {
			for _, feature := range executor.buildFeatures(maxCount) {
				m.capabilities = append(m.capabilities, feature.Hash)
			}
		}
		if len(m.capabilities) <= maxCapabilities {
			break
		}
	}
	slices.Sort(m.capabilities)
	m.capabilities = slices.Compact(m.capabilities)
}

// Capabilities returns the sorted hashes of the features of commands that the core
// decodes. The caller must not modify them.
func (m *Core[S]) Capabilities() []uint64 { return m.capabilities }

// CheckDefinedIn fails unless t is one of the core's command types.
func (t *CommandType[S, C, R]) CheckDefinedIn(core *Core[S]) error {
	executor, _ := core.executors[t.name].(*typedExecutor[S, C, R])
	if executor == nil || executor.CommandType != t {
		return fmt.Errorf("%w: the %s was not in the CommandSet when this service was opened", tomcast.ErrConfig, t.describe())
	}
	return nil
}

// FindUsedFeatures returns what a node needs in order to decode command, which must
// have passed Encode. t must be one of the core's command types.
func (t *CommandType[S, C, R]) FindUsedFeatures(core *Core[S], command C) []canonical.Feature {
	return core.executors[t.name].(*typedExecutor[S, C, R]).features.FindUsed(&command)
}
