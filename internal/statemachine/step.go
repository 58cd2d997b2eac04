package statemachine

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/internal/nodeaccess"
)

// reportStep completes step, and passes it to Config.AfterStep.
func (m *Core[S]) reportStep(step nodeaccess.Step) {
	step.Index = m.lastIndex
	step.ComputeDigest = func() (nodeaccess.StateDigest, error) { return m.saveState(io.Discard) }
	step.Reload = m.reloadState
	m.config.AfterStep(step)
}

func (m *Core[S]) saveState(writer io.Writer) (nodeaccess.StateDigest, error) {
	snapshot, err := m.snapshotter.Snapshot()
	if err != nil {
		return nodeaccess.StateDigest{}, err
	}
	if snapshot.Write == nil {
		return nodeaccess.StateDigest{}, errors.New("the snapshot has no Write")
	}
	err = snapshot.Write(writer)
	digest := nodeaccess.StateDigest{AppVersion: m.config.AppVersion, Schema: snapshot.Schema}
	if err == nil && snapshot.Digest != nil {
		digest.Sum = snapshot.Digest()
	}
	return digest, err
}

// reloadState does to the state what a restart from a snapshot would.
func (m *Core[S]) reloadState() error {
	var encoded bytes.Buffer
	_, err := m.saveState(&encoded)
	if err != nil {
		return err
	}
	if _, isPlain := m.snapshotter.(plainSnapshotter); isPlain {
		resetOmittedFields(m.state, m.initialState)
	}
	return m.restoreState(&encoded)
}

// copyInitialState returns a shallow copy of state, with copies of the maps and slices
// in its omitted fields.
func copyInitialState[S any](state *S) *S {
	initial := new(S)
	resetOmittedFields(initial, state)
	return initial
}

// resetOmittedFields copies the top-level fields that are not replicated. It skips
// locks and atomics, which another goroutine may be using.
func resetOmittedFields[S any](destination, source *S) {
	sourceFields := canonical.ListOmittedFields(source)
	for i, field := range canonical.ListOmittedFields(destination) {
		packagePath := field.Type().PkgPath()
		if packagePath != "sync" && !strings.HasPrefix(packagePath, "sync/") {
			field.Set(cloneShallow(sourceFields[i]))
		}
	}
}

func cloneShallow(v reflect.Value) reflect.Value {
	switch {
	case v.Kind() == reflect.Slice && !v.IsNil():
		return reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
	case v.Kind() == reflect.Map && !v.IsNil():
		clone := reflect.MakeMapWithSize(v.Type(), v.Len())
		for entry := v.MapRange(); entry.Next(); {
			clone.SetMapIndex(entry.Key(), entry.Value())
		}
		return clone
	}
	return v
}
