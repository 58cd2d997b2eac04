package canonical

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
)

func captureBytes[T any](t *testing.T, value *T) []byte {
	t.Helper()
	state, err := NewState(value)
	testutil.RequireNoError(t, err)
	return state.initial
}

func TestRuns_EncodeAsTheInMemorySortDoes(t *testing.T) {
	entries := map[string]string{"large": strings.Repeat("x", 2*maxChunkSize)}
	for i := range 3 * minRunsEntryCount {
		entries[fmt.Sprint(strings.Repeat("prefix", i%7), i)] = fmt.Sprint(i)
	}
	codec, err := For[map[string]string]()
	testutil.RequireNoError(t, err)
	expected, err := codec.Append(new(Encoder), nil, &entries)
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "whether the encodings are equal", bytes.Equal(captureBytes(t, &entries), expected), true)
}

func TestRuns_KeepAnnotationsInAndAfterTheMap(t *testing.T) {
	type state struct {
		Counts map[int]int
		Times  map[int]time.Time
		Values []int
	}
	original := state{Counts: map[int]int{}, Times: map[int]time.Time{}, Values: make([]int, 1, 9)}
	for i := range minRunsEntryCount {
		original.Counts[i] = i
		original.Times[i] = time.Unix(int64(i), 0).UTC()
	}
	original.Times[7] = time.Unix(7, 0).Local()
	var restored state
	codec, err := NewState(&restored)
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, codec.Restore(bytes.NewReader(captureBytes(t, &original))))
	testutil.AssertEqual(t, "whether the counts are equal", reflect.DeepEqual(restored.Counts, original.Counts), true)
	testutil.AssertEqual(t, "whether the time is local", restored.Times[7].Location() == time.Local, true)
	testutil.AssertEqual(t, "the capacity", cap(restored.Values), 9)
}

func TestRuns_StillRefuseNaNKeys(t *testing.T) {
	entries := map[float64]int{}
	for range minRunsEntryCount {
		entries[math.NaN()] = 1
	}
	_, err := NewState(&entries)
	testutil.AssertContains(t, err, "NaN")
}

func TestRuns_CaptureAllocatesAboutOneEncoding(t *testing.T) {
	var balances map[string]int64
	state, err := NewState(&balances)
	testutil.RequireNoError(t, err)
	balances = map[string]int64{}
	for i := range 50_000 {
		balances[fmt.Sprint("account ", i)] = int64(i)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	capture, err := state.Capture()
	runtime.ReadMemStats(&after)
	testutil.RequireNoError(t, err)
	var encoded bytes.Buffer
	testutil.RequireNoError(t, capture.Write(io.Discard))
	testutil.RequireNoError(t, capture.Write(&encoded))
	if allocated := int(after.TotalAlloc - before.TotalAlloc); allocated > encoded.Len()*3/2 {
		t.Errorf("the capture allocated %d bytes for an encoding of %d", allocated, encoded.Len())
	}
}

func TestRestore_SkipsUnknownFieldOnlyWhileItHasItsInitialValue(t *testing.T) {
	type limits struct {
		Sizes [2]int
		Name  string
	}
	newer := struct {
		Limits limits
		Values []int
	}{Limits: limits{Sizes: [2]int{1, 300}, Name: "default"}}
	var older struct{ Values []int }
	newerState, err := NewState(&newer)
	testutil.RequireNoError(t, err)
	olderState, err := NewState(&older)
	testutil.RequireNoError(t, err)
	rollBack := func() error {
		capture, err := newerState.Capture()
		testutil.RequireNoError(t, err)
		var encoded bytes.Buffer
		testutil.RequireNoError(t, capture.Write(&encoded))
		for size := range encoded.Len() {
			if olderState.Restore(bytes.NewReader(encoded.Bytes()[:size])) == nil {
				t.Errorf("the first %d of %d bytes were accepted", size, encoded.Len())
			}
		}
		return olderState.Restore(&encoded)
	}
	newer.Values = make([]int, 1, 9)
	testutil.RequireNoError(t, rollBack())
	testutil.AssertEqual(t, "the capacity", cap(older.Values), 9)
	newer.Limits.Sizes[0] = 2
	testutil.AssertContains(t, rollBack(), `no field "Limits"`)
}
