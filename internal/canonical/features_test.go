package canonical

import (
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

func newTree[T any](t *testing.T, maxCount int) *FeatureTree[T] {
	t.Helper()
	codec, err := ForCommand[T]()
	testutil.RequireNoError(t, err)
	return codec.NewFeatureTree("c", maxCount)
}

// assertMissing checks which features of value an Old lacks, and that an Old decodes
// the value exactly if it lacks none.
func assertMissing[Old, New any](t *testing.T, value New, expected string) {
	t.Helper()
	var missing []string
	supported := newTree[Old](t, 100).All
	for _, feature := range newTree[New](t, 100).FindUsed(&value) {
		if !slices.Contains(supported, feature) {
			missing = append(missing, feature.Description)
		}
	}
	testutil.AssertEqual(t, "the missing features", strings.Join(missing, "; "), expected)

	newCodec, _ := ForCommand[New]()
	oldCodec, _ := ForCommand[Old]()
	encoded, err := newCodec.Append(new(Encoder), nil, &value)
	testutil.RequireNoError(t, err)
	err = oldCodec.Decode(new(Decoder), encoded, new(Old))
	testutil.AssertEqual(t, "whether the old type decodes it", err == nil, expected == "")
}

func TestFindUsed_PredictsWhatAnOlderTypeDecodes(t *testing.T) {
	type oldItem struct {
		Count int16
		Price float32
		Next  *oldItem
	}
	type newItem struct {
		Quantity int64 `replica:"Count"`
		Price    float64
		Next     *newItem
		Note     []byte
	}
	assertMissing[oldItem](t, newItem{Quantity: -32768, Price: 0.5}, "")
	assertMissing[oldItem](t, newItem{Quantity: 32768}, "c.Count (int of more than 16 bits)")
	assertMissing[oldItem](t, newItem{Price: 0.1}, "c.Price (float of more than 32 bits)")
	assertMissing[oldItem](t, newItem{Note: []byte{}}, "c.Note (slice of bytes)")
	assertMissing[[]oldItem](t, []newItem{{}, {Note: []byte{1}}}, "c[].Note (slice of bytes)")
	assertMissing[map[uint8]oldItem](t, map[uint]newItem{256: {}}, "c[key] (uint of more than 8 bits)")
	assertMissing[string](t, 0, "c (int)")

	cycle := &newItem{Next: &newItem{}}
	cycle.Next.Next = cycle
	assertMissing[*oldItem](t, cycle, "")
	cycle.Next.Note = []byte{1}
	assertMissing[*oldItem](t, cycle, "c.Note (slice of bytes)")

	var sorted struct{ Entries SortedMap[string, newItem] }
	sorted.Entries.Set("a", newItem{Note: []byte{1}})
	assertMissing[struct{ Entries SortedMap[string, oldItem] }](t, sorted, "c[].Note (slice of bytes)")
}

func TestNewFeatureTree_KeepsOutermostFeaturesAtLimit(t *testing.T) {
	type command struct {
		A struct{ Inner string }
		B string
	}
	tree := newTree[command](t, 3)
	value := command{B: "b"}
	value.A.Inner = "a"
	testutil.AssertEqual(t, "the used features", tree.FindUsed(&value), tree.All)
	testutil.AssertEqual(t, "the last feature", tree.All[2].Description, "c.B (string)")
}
