package canonical

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/tomcast/tomcast/internal/testutil"
)

func encodeState(state *State) []byte {
	var encoded bytes.Buffer
	return must(&encoded, must(state.Capture()).Write(&encoded)).Bytes()
}

func copyState(destination, source *State) error {
	return destination.Restore(bytes.NewReader(encodeState(source)))
}

type link struct {
	Next *link
	Tags map[string]int
}

type graph struct {
	ByID     map[int]*link
	First    *link
	Owner    *graph
	Tags     map[string]int
	Windows  [][]int
	Times    []time.Time
	Float    *big.Float
	Omitted  int `replica:"-"`
	Replaced int
}

func newGraph() *graph {
	numbers := make([]int, 3, 5)
	g := &graph{First: &link{Tags: map[string]int{}}, Windows: [][]int{numbers, numbers[1:], make([]int, 0, 2)}, Float: big.NewFloat(1.5)}
	g.First.Next = g.First
	g.ByID = map[int]*link{1: g.First}
	g.Owner = g
	g.Tags = g.First.Tags
	g.Times = []time.Time{time.Unix(1, 0), time.Unix(2, 0).In(must(time.LoadLocation("Asia/Seoul")))}
	return g
}

func TestState_RestoresInPlace(t *testing.T) {
	restored := &graph{Omitted: 1, Replaced: 7}
	state := must(NewState(restored))
	restored.Tags = map[string]int{"stale": 1}
	testutil.RequireNoError(t, copyState(state, must(NewState(newGraph()))))
	restored.Tags["x"] = 1
	if restored.ByID[1] != restored.First || restored.First.Next != restored.First || restored.Owner != restored ||
		len(restored.First.Tags) != 1 || restored.Omitted != 1 || restored.Replaced != 0 {
		t.Errorf("restored %+v", restored)
	}
}

func TestState_RestoresAcrossVersions(t *testing.T) {
	type version1 struct{ Y, Z *int }
	type version2 struct {
		Added map[string]int
		Bytes []byte
		List  []int
		Y, Z  *int
	}
	shared := new(5)
	older := &version1{shared, shared}
	newer := &version2{Added: map[string]int{}, Bytes: []byte{}, List: make([]int, 0, 4)}
	olderState := must(NewState(older))
	newerState := must(NewState(newer))

	newer.Added["stale"] = 1
	testutil.RequireNoError(t, copyState(newerState, olderState))
	if newer.Added == nil || len(newer.Added) > 0 || *newer.Y != 5 {
		t.Fatalf("after the upgrade the state is %+v, expected the initial Added", newer)
	}
	testutil.RequireNoError(t, copyState(olderState, newerState))
	if older.Y != older.Z {
		t.Fatalf("after the downgrade the pointers in %+v are not shared", older)
	}
	newer.Added["used"] = 1
	err := testutil.RequireErrorAs[DecodeError](t, copyState(olderState, newerState))
	testutil.AssertContains(t, err, `no field "Added"`)
}

func TestState_RestoresValuesThatSpanChunks(t *testing.T) {
	type document struct {
		Values []allKinds
		Text   string
		Spare  [][]byte
	}
	original := &document{Text: strings.Repeat("text", maxChunkSize)}
	values := rapid.Make[allKinds]()
	for i := range 200 {
		original.Spare = append(original.Spare, make([]byte, i, 2*i))
	}
	for seed := range 30 {
		original.Values = append(original.Values, values.Example(seed))
	}
	restored := new(document)
	encoded := encodeState(must(NewState(original)))
	testutil.RequireNoError(t, must(NewState(restored)).Restore(iotest.HalfReader(bytes.NewReader(encoded))))
	if !reflect.DeepEqual(restored, original) || cap(restored.Spare[199]) != 398 {
		t.Error("the restored state differs")
	}
}

func TestState_ReturnsReadErrorUnchanged(t *testing.T) {
	err := must(NewState(new(graph))).Restore(iotest.ErrReader(io.ErrUnexpectedEOF))
	if !errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(DecodeError)) {
		t.Errorf("the error is %#v", err)
	}
}

func TestState_AllocatesOneEncoding(t *testing.T) {
	const valueSize, valueCount = 4 << 10, 4 << 10
	const stateSize = valueSize * valueCount
	values := map[int][]byte{}
	state := must(NewState(&values))
	for key := range valueCount {
		values[key] = make([]byte, valueSize)
	}
	encoded := encodeState(state)
	saving := measureAllocatedBytes(func() { testutil.RequireNoError(t, must(state.Capture()).Write(io.Discard)) })
	restoring := measureAllocatedBytes(func() { testutil.RequireNoError(t, state.Restore(bytes.NewReader(encoded))) })
	if saving > stateSize*11/10 || restoring > stateSize*21/10 {
		t.Errorf("for a state of %d bytes, saving allocated %d and restoring %d", stateSize, saving, restoring)
	}
}

func getSchema[T any]() uint64 { return must(NewState(new(T))).Schema() }

func TestSchema_DependsOnStoredNamesAndKindsOnly(t *testing.T) {
	type count int
	type node struct {
		Next *node
		Tags map[string]int
	}
	type reordered struct {
		Labels map[string]count `replica:"Tags"`
		Cache  []int            `replica:"-"`
		Next   *link
	}
	testutil.AssertEqual(t, "the schema under another type name", getSchema[node](), getSchema[link]())
	testutil.AssertEqual(t, "the schema of reordered and renamed fields", getSchema[reordered](), getSchema[link]())

	seen := map[uint64]int{}
	for i, schema := range []uint64{
		getSchema[link](), getSchema[*link](), getSchema[struct{ A int }](), getSchema[struct{ B int }](), getSchema[struct{ A, B int }](),
		getSchema[struct{ A uint }](), getSchema[struct{ A []int }](), getSchema[struct{ A [1]int }](), getSchema[struct{ A [2]int }](),
		getSchema[map[string]int](), getSchema[map[int]string](), getSchema[time.Time](), getSchema[big.Int](), getSchema[big.Float](),
		getSchema[[][][][][]int](), getSchema[[][][][][]uint](), getSchema[[][][][][][]int](), getSchema[nestedSlice](),
		getSchema[struct{ A, B [][][]pair }](), getSchema[struct{ A, B [][][]link }](),
	} {
		if earlier, exists := seen[schema]; exists {
			t.Errorf("types %d and %d have the same schema", earlier, i)
		}
		seen[schema] = i
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range 5 {
		f.Add(encodeValue(rapid.Make[allKinds]().Example(seed)))
	}
	state := must(NewState(newGraph()))
	f.Add(encodeState(state))
	f.Fuzz(func(t *testing.T, input []byte) {
		if state.Restore(bytes.NewReader(input)) == nil {
			_, _ = state.Capture() // neither may panic
		}
		value, err := decodeValue[allKinds](input)
		if err != nil {
			return
		}
		encoded := encodeValue(value)
		decoded, err := decodeValue[allKinds](encoded)
		if err != nil || !bytes.Equal(encodeValue(decoded), encoded) {
			t.Errorf("%x does not round-trip: %v", encoded, err)
		}
	})
}
