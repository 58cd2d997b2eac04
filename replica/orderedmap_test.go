package replica_test

import (
	"bytes"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tomcast/tomcast/internal/canonical"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

func captureState[S any](t testing.TB, state *S) *canonical.Capture {
	t.Helper()
	codec, err := canonical.NewState(state)
	testutil.RequireNoError(t, err)
	capture, err := codec.Capture()
	testutil.RequireNoError(t, err)
	return capture
}

func restoreState[S any](t testing.TB, capture *canonical.Capture) *S {
	t.Helper()
	var encoded bytes.Buffer
	testutil.RequireNoError(t, capture.Write(&encoded))
	state := new(S)
	codec, err := canonical.NewState(state)
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, codec.Restore(&encoded))
	return state
}

func collectKeys[K, V any](entries iter.Seq2[K, V]) (keys []K) {
	for key := range entries {
		keys = append(keys, key)
	}
	return keys
}

func TestOrderedMap_MatchesSortedGoMap(t *testing.T) {
	type state struct{ Numbers replica.OrderedMap[int, int] }
	rapid.Check(t, func(property *rapid.T) {
		actual := new(state)
		model := map[int]int{}
		keys := rapid.IntRange(-150, 150)
		for round := range 4 {
			start := keys.Draw(property, "start")
			for key := range rapid.IntRange(0, 150).Draw(property, "count") {
				actual.Numbers.Set(start+key, round)
				model[start+key] = round
			}
			for _, key := range rapid.SliceOf(keys).Draw(property, "deleted") {
				expected, expectedExists := model[key]
				value, exists := actual.Numbers.Get(key)
				if value != expected || exists != expectedExists || actual.Numbers.Delete(key) != exists {
					property.Fatalf("key %d has %d, %t; expected %d, %t", key, value, exists, expected, expectedExists)
				}
				delete(model, key)
			}
			if rapid.Bool().Draw(property, "restore") {
				actual = restoreState[state](t, captureState(t, actual))
			}
			sorted := slices.Sorted(maps.Keys(model))
			position, _ := slices.BinarySearch(sorted, start-1)
			descending := collectKeys(actual.Numbers.Backward())
			slices.Reverse(descending)
			if !maps.Equal(maps.Collect(actual.Numbers.All()), model) || actual.Numbers.Len() != len(model) ||
				!slices.Equal(collectKeys(actual.Numbers.All()), sorted) || !slices.Equal(descending, sorted) ||
				!slices.Equal(collectKeys(actual.Numbers.From(start-1)), sorted[position:]) {
				property.Fatalf("the map is %v, expected %v", maps.Collect(actual.Numbers.All()), model)
			}
		}
	})
}

func TestOrderedMap_IterationSeesMutations(t *testing.T) {
	var numbers replica.OrderedMap[int, string]
	for key := range 1000 {
		numbers.Set(2*key, "old")
	}
	var visited []int
	for key := range numbers.All() {
		visited = append(visited, key)
		numbers.Set(key, "new") // must not be visited again
		numbers.Delete(key + 2)
		if key == 1996 {
			numbers.Set(5000, "added")
		}
	}
	testutil.AssertEqual(t, "the number of visited keys", len(visited), 501)
	testutil.AssertEqual(t, "the last visited keys", visited[498:], "[1992 1996 5000]")

	var deleted []int
	for key := range numbers.Backward() {
		numbers.Delete(key)
		deleted = append(deleted, key)
	}
	slices.Reverse(deleted)
	testutil.AssertEqual(t, "the keys deleted backwards", deleted, visited)
}

type customer struct {
	Orders []int
	Last   *int
}

func TestOrderedMap_CopiesValues(t *testing.T) {
	var customers replica.OrderedMap[string, *customer]
	original := &customer{Orders: []int{1}}
	customers.Set("a", original)
	original.Orders[0] = 2
	first, _ := customers.Get("a")
	first.Orders[0] = 3
	second, _ := customers.Get("a")
	testutil.AssertEqual(t, "the stored orders", second.Orders, "[1]")
}

func TestOrderedMap_CaptureIsIsolatedFromLaterCommands(t *testing.T) {
	type state struct{ Numbers replica.OrderedMap[int, int] }
	const entryCount = 5000
	live := new(state)
	for key := range entryCount {
		live.Numbers.Set(key, key)
	}
	expected := maps.Collect(live.Numbers.All())
	capture := captureState(t, live)
	var commands sync.WaitGroup
	commands.Go(func() {
		for key := range entryCount {
			live.Numbers.Delete(key)
			live.Numbers.Set(key/2, -1)
		}
	})
	digest := capture.Digest()
	commands.Wait()
	restored := restoreState[state](t, capture)
	testutil.AssertEqual(t, "the restored entries are equal", maps.Equal(maps.Collect(restored.Numbers.All()), expected), true)
	testutil.AssertEqual(t, "the digest", captureState(t, restored).Digest(), digest)
}

func TestOrderedMap_RestoresBesideOtherValues(t *testing.T) {
	type nested = replica.OrderedMap[string, replica.OrderedMap[int, time.Time]]
	type state struct {
		Alias, Nested nested
		Windows       [2][]int
		X, Y          *int
	}
	var inner replica.OrderedMap[int, time.Time]
	inner.Set(1, time.Unix(5, 0))
	numbers := []int{1, 2}
	original := &state{Windows: [2][]int{numbers, numbers[1:]}, X: new(3)}
	original.Y = original.X
	original.Nested.Set("a", inner)
	original.Alias = original.Nested

	// As the value of another map, the state takes the encoding of a command or result.
	var outer replica.OrderedMap[int, *state]
	outer.Set(0, original)
	copied, _ := outer.Get(0)
	for _, restored := range []*state{restoreState[state](t, captureState(t, original)), copied} {
		restored.Windows[0][1] = 9
		restored.Alias.Set("b", inner)
		times, _ := restored.Nested.Get("a")
		instant, _ := times.Get(1)
		if restored.Windows[1][0] != 9 || restored.X != restored.Y || restored.Nested.Len() != 2 || instant != time.Unix(5, 0) {
			t.Errorf("restored %+v, with %d entries and the time %v", restored, restored.Nested.Len(), instant)
		}
	}
}

func TestOrderedMap_LoadsStoredGoMap(t *testing.T) {
	type before struct {
		Customers map[string]map[int]*customer
		X, Y      *int
	}
	type after struct {
		Customers replica.OrderedMap[string, replica.OrderedMap[int, *customer]]
		X, Y      *int
	}
	shared := new(1)
	stored := &before{Customers: map[string]map[int]*customer{"b": {7: {Orders: []int{5}}}, "a": nil}, X: shared, Y: shared}
	restored := restoreState[after](t, captureState(t, stored))
	region, _ := restored.Customers.Get("b")
	loaded, _ := region.Get(7)
	testutil.AssertEqual(t, "the keys", collectKeys(restored.Customers.All()), "[a b]")
	testutil.AssertEqual(t, "the orders", loaded.Orders, "[5]")
	testutil.AssertEqual(t, "whether the later pointers are shared", restored.X == restored.Y, true)
}

func TestOrderedMap_EmptyNewFieldAllowsDowngrade(t *testing.T) {
	type older struct{ Windows [2][]int }
	type newer struct {
		Added   replica.OrderedMap[int, int]
		Windows [2][]int
	}
	numbers := []int{1}
	state := &newer{Windows: [2][]int{numbers, numbers}}
	state.Added.Set(1, 1)
	state.Added.Delete(1)
	restored := restoreState[older](t, captureState(t, state))
	testutil.AssertEqual(t, "whether the slices overlap", &restored.Windows[0][0] == &restored.Windows[1][0], true)
}

func TestOrderedMap_UnencodableValueRefusesSnapshotsUntilDeleted(t *testing.T) {
	type shop struct {
		Customers replica.OrderedMap[string, customer]
	}
	state := new(shop)
	codec, err := canonical.NewState(state)
	testutil.RequireNoError(t, err)
	orders := []int{4}
	state.Customers.Set("alice", customer{Orders: orders, Last: &orders[0]})
	stored, _ := state.Customers.Get("alice")
	testutil.AssertEqual(t, "the value", *stored.Last, 4)
	_, err = codec.Capture()
	testutil.AssertContains(t, err, "shop.Customers", "alice", "customer.Last")

	state.Customers.Delete("alice")
	_, err = codec.Capture()
	testutil.AssertNoError(t, err)
}

func TestOrderedMap_OpenRefusesInvalidTypes(t *testing.T) {
	_, floatErr := replica.Open(tomcast.Config{}, new(noopMachine[replica.OrderedMap[float64, int], int]))
	_, interfaceErr := replica.Open(tomcast.Config{}, new(noopMachine[int, replica.OrderedMap[int, any]]))
	testutil.AssertErrorIs(t, floatErr, replica.ErrType)
	testutil.AssertErrorIs(t, interfaceErr, replica.ErrType)
}

// jobQueue appends a job, or with an empty name removes and returns the oldest.
type jobQueue struct {
	Jobs   replica.OrderedMap[uint64, string]
	LastID uint64
}

func (q *jobQueue) Apply(name string) string {
	if name != "" {
		q.LastID++
		q.Jobs.Set(q.LastID, name)
		return name
	}
	for id, oldest := range q.Jobs.All() {
		q.Jobs.Delete(id)
		return oldest
	}
	return ""
}

func TestOrderedMap_SurvivesRestartOfReplica(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		r := openReplica(c, c.Config(1), new(jobQueue))
		for _, name := range []string{"first", "second", "third", ""} {
			_, err := r.Submit(c.ctx, name)
			c.RequireNoError(err)
		}
		c.RequireNoError(r.Node().Checkpoint(c.ctx))
		c.closeReplicas(r)
		oldest, err := openReplica(c, c.Config(1), new(jobQueue)).Submit(c.ctx, "")
		c.RequireNoError(err)
		c.AssertEqual("the oldest job", oldest, "second")
	})
}

func TestOrderedMap_RoundTripsThroughJSON(t *testing.T) {
	const text = `{"Stock":{"bolt":[2],"nut":[1]}}`
	var state struct {
		Stock replica.OrderedMap[string, []int]
	}
	testutil.RequireNoError(t, json.Unmarshal([]byte(text), &state))
	encoded, err := json.Marshal(state)
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the JSON", string(encoded), text)
}
