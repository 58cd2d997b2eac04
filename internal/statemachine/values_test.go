package statemachine

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
)

type account struct {
	Balance int
	Digits  [4]byte
}

func TestValues_InteriorPointerIsRefused(t *testing.T) {
	type bank struct {
		Accounts []account
		ByName   map[string]*account
		Main     *account
		Balance  *int
		Digits   []byte
	}
	accounts := make([]account, 2)
	for name, test := range map[string]struct {
		value  bank
		fields []string
	}{
		"into a slice":         {bank{Accounts: accounts, ByName: map[string]*account{"a": &accounts[1]}}, []string{"bank.ByName", "bank.Accounts"}},
		"to the only element":  {bank{Accounts: accounts[:1:1], Main: &accounts[0]}, []string{"bank.Main", "bank.Accounts"}},
		"to a field":           {bank{Main: &accounts[0], Balance: &accounts[0].Balance}, []string{"bank.Balance", "bank.Main"}},
		"slice of inner array": {bank{Accounts: accounts, Digits: accounts[1].Digits[1:]}, []string{"bank.Digits", "bank.Accounts"}},
	} {
		t.Run(name, func(t *testing.T) { assertRefused(t, test.value, test.fields...) })
	}
	t.Run("into spare capacity", func(t *testing.T) {
		_, err := newHolder(t, bank{Accounts: accounts[:1], Main: &accounts[1]}).Snapshot()
		testutil.AssertErrorIs(t, err, ErrType)
	})
	t.Run("into the state itself", func(t *testing.T) {
		f := newHolder(t, struct {
			Count   int
			Counter *int
		}{})
		f.state.Value.Counter = &f.state.Value.Count
		_, err := f.Snapshot()
		testutil.AssertContains(t, err, ".Counter")
	})
}

func TestValues_SharedPointersAndMapsStayShared(t *testing.T) {
	type namedMap map[string]int
	type namedPointer *account
	type indexes struct {
		ByID    map[int]*account
		ByName  map[string]*account
		Pointer namedPointer
		Plain   map[string]int
		Named   namedMap
	}
	forEachRole(t, func() indexes {
		shared := new(account)
		counts := map[string]int{}
		return indexes{ByID: map[int]*account{1: shared}, ByName: map[string]*account{"a": shared}, Pointer: shared, Plain: counts, Named: counts}
	}, func(t *testing.T, value indexes) {
		value.ByID[1].Balance = 5
		value.Plain["n"] = 6
		testutil.AssertEqual(t, "the values read through aliases", []int{value.ByName["a"].Balance, value.Pointer.Balance, value.Named["n"]}, "[5 5 6]")
	})
}

func TestValues_OverlappingSlicesStayOverlapping(t *testing.T) {
	type windows struct {
		Left, Right []int
		Bodies      map[string][]byte
	}
	forEachRole(t, func() windows {
		numbers := []int{1, 2, 3, 4}
		body := []byte("abc")
		return windows{Left: numbers[:3], Right: numbers[2:], Bodies: map[string][]byte{"x": body, "y": body[1:]}}
	}, func(t *testing.T, value windows) {
		value.Left[2] = 9
		value.Bodies["x"][2] = '!'
		testutil.AssertEqual(t, "Right", value.Right, "[9 4]")
		testutil.AssertEqual(t, "Bodies[y]", string(value.Bodies["y"]), "b!")
	})
}

func TestValues_StateKeepsCapacityOutsideDigest(t *testing.T) {
	numbers := []int{1, 2, 3, 4}
	value := [3][]int{numbers[:1], numbers[2:], make([]int, 0, 100)}
	restored := restoreValue(t, value)
	restored[0] = append(restored[0], 7, 8)
	testutil.AssertEqual(t, "the slice that append overwrites", restored[1], "[8 4]")
	testutil.AssertEqual(t, "the capacity", cap(restored[2]), 100)

	copies := [3][]int{{1}, {3, 4}, {}}
	testutil.AssertEqual(t, "the digest of copies", newHolder(t, copies).takeSnapshot().Digest(), newHolder(t, value).takeSnapshot().Digest())

	huge := make([]byte, 2, 1<<25)
	overLimit := restoreValue(t, [2][]byte{huge, huge})
	overLimit[0][1] = 1
	testutil.AssertEqual(t, "the overlapping slice, past the capacity limit", overLimit[1], "[0 1]")
}

type treeNode struct {
	Parent   *treeNode
	Children []*treeNode
	Siblings []*treeNode
}

func TestValues_CyclesThroughPointersRestore(t *testing.T) {
	forEachRole(t, func() [1]*treeNode {
		root := &treeNode{Children: make([]*treeNode, 5)}
		for i := range root.Children {
			root.Children[i] = &treeNode{Parent: root, Siblings: root.Children}
		}
		return [1]*treeNode{root.Children[0]}
	}, func(t *testing.T, value [1]*treeNode) {
		child := value[0]
		root := child.Parent
		if root.Children[0] != child || root.Children[4].Parent != root || &root.Children[4].Siblings[1] != &root.Children[1] {
			t.Errorf("the cycles are broken: root %+v, child %+v", root, child)
		}
	})
}

type sliceTree struct{ Children []sliceTree }

func TestValues_SliceThatContainsItselfIsRefused(t *testing.T) {
	first := make([]sliceTree, 1)
	first[0].Children = []sliceTree{{}, {Children: []sliceTree{{Children: first}}}}
	assertRefused(t, sliceTree{Children: first}, "sliceTree.Children", "contains itself")
}

type listNode struct {
	Number         int
	Next, Previous *listNode
}

func TestValues_LongChainsRestore(t *testing.T) {
	const length = 100_001
	var head *listNode
	for number := range length {
		head = &listNode{Number: number, Next: head}
		if head.Next != nil {
			head.Next.Previous = head
		}
	}
	count := 0
	for node := restoreValue(t, head); node != nil; node = node.Next {
		count++
		if node.Number != length-count || node.Next != nil && node.Next.Previous != node {
			t.Fatalf("node %d is %+v", count, node)
		}
	}
	testutil.AssertEqual(t, "the list's length", count, length)

	type nestedMap map[int]nestedMap
	forEachRole(t, func() (nested nestedMap) {
		for range 2500 {
			nested = nestedMap{0: nested, 1: {}}
		}
		return nested
	}, func(t *testing.T, nested nestedMap) {
		depth := 0
		for ; len(nested) == 2; nested = nested[0] {
			depth++
		}
		testutil.AssertEqual(t, "the depth of the maps", depth, 2500)
	})
}

func loadNewYork(t testing.TB) *time.Location {
	zone, err := time.LoadLocation("America/New_York")
	testutil.RequireNoError(t, err)
	return zone
}

func TestValues_TimeKeepsItsZone(t *testing.T) {
	for _, zone := range []*time.Location{loadNewYork(t), time.UTC, time.FixedZone("KST", 9*3600), time.FixedZone("", 0), time.FixedZone("", 60)} {
		january := time.Date(2026, time.January, 15, 12, 0, 0, 5, zone)
		forEachRole(t, func() time.Time { return january }, func(t *testing.T, value time.Time) {
			testutil.AssertEqual(t, "the time in July", value.AddDate(0, 6, 0), january.AddDate(0, 6, 0))
			testutil.AssertEqual(t, "the zone", value.Location(), zone)
		})
	}
}

func TestValues_LocalTimeStaysLocalExceptInCommand(t *testing.T) {
	local := time.Unix(1e9, 0)
	if restoreValue(t, local) != local {
		t.Error("the restored time is not in time.Local")
	}
	f := newHolder(t, time.Time{})
	f.deliverCommand(local, NoCall)
	if !f.state.Value.Equal(local) || f.state.Value.Location() == time.Local {
		t.Errorf("the command's time is %#v, expected %v at a fixed offset", f.state.Value, local)
	}
}

func TestValues_ZoneOutsideDatabaseIsRefused(t *testing.T) {
	// TZif version 1, with no transitions and one type: offset 3600, abbreviation "X".
	data := append([]byte("TZif"), make([]byte, 32)...)
	data = append(data, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0x0e, 0x10, 0, 0, 'X', 0)
	for _, name := range []string{"Custom/Zone", "America/New_York"} {
		zone, err := time.LoadLocationFromTZData(name, data)
		testutil.RequireNoError(t, err)
		type event struct{ Start *time.Time }
		assertRefused(t, event{Start: new(time.Unix(1e9, 0).In(zone))}, "event.Start", name)
	}
}

func describeFloat(value *big.Float) string {
	return fmt.Sprint(value.Text('p', 0), value.Prec(), value.Mode(), value.Acc())
}

func TestValues_BigFloatKeepsPrecisionAndMode(t *testing.T) {
	newFloats := func() [2]*big.Float {
		third := new(big.Float).SetPrec(200).SetMode(big.ToZero).Quo(big.NewFloat(1), big.NewFloat(3))
		return [2]*big.Float{third, new(big.Float).SetPrec(300)}
	}
	forEachRole(t, newFloats, func(t *testing.T, values [2]*big.Float) {
		for i, expected := range newFloats() {
			testutil.AssertEqual(t, "the float", describeFloat(values[i]), describeFloat(expected))
		}
	})
}

// price marshals its amount and loses its currency.
type price struct {
	amount   int
	currency string
}

func (p price) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(p.amount), 10), nil }

func (p *price) UnmarshalText(text []byte) (err error) {
	p.amount, err = strconv.Atoi(string(text))
	return err
}

// appointment marshals its time, which loses the zone. It panics without one.
type appointment struct{ start *time.Time }

func (a appointment) MarshalBinary() ([]byte, error) { return a.start.MarshalBinary() }

func (a *appointment) UnmarshalBinary(data []byte) error {
	a.start = new(time.Time)
	return a.start.UnmarshalBinary(data)
}

func TestValues_LossyMarshalerIsRefused(t *testing.T) {
	type order struct {
		Price   price
		Meeting *appointment
		Pattern *regexp.Regexp
	}
	assertRefused(t, order{Price: price{amount: 5, currency: "EUR"}}, "order.Price", "currency")
	assertRefused(t, order{Price: price{currency: "EUR"}}, "order.Price", "currency") // it marshals as the zero value does
	assertRefused(t, order{Meeting: &appointment{start: new(time.Unix(1e9, 0).In(loadNewYork(t)))}}, "order.Meeting", "start")
	assertRefused(t, order{Meeting: new(appointment)}, "order.Meeting", "panic")
	assertRefused(t, order{Pattern: regexp.MustCompilePOSIX("a|ab")}, "order.Pattern")
}

// cachedNumber has a field that it does not marshal, and says so with a tag.
type cachedNumber struct {
	number uint64
	text   string `replica:"-"`
}

func (c cachedNumber) MarshalBinary() ([]byte, error) {
	return binary.AppendUvarint(nil, c.number), nil
}

func (c *cachedNumber) UnmarshalBinary(data []byte) error {
	c.number, _ = binary.Uvarint(data)
	return nil
}

// amountOnly is a price whose Equal method ignores the currency.
type amountOnly struct{ price price }

func (a amountOnly) MarshalText() ([]byte, error)     { return a.price.MarshalText() }
func (a *amountOnly) UnmarshalText(text []byte) error { return a.price.UnmarshalText(text) }
func (a amountOnly) Equal(other amountOnly) bool      { return a.price.amount == other.price.amount }

func TestValues_ExactMarshalerRestores(t *testing.T) {
	type values struct {
		Price   price
		Cached  cachedNumber
		Amount  amountOnly
		Meeting appointment
		Pattern *regexp.Regexp
		Random  *rand.ChaCha8
		Ratio   *big.Rat
	}
	newValues := func() values {
		random := rand.NewChaCha8([32]byte{1})
		_, _ = random.Read(make([]byte, 3))
		return values{
			Price: price{amount: 1}, Cached: cachedNumber{number: 2, text: "2"}, Amount: amountOnly{price{amount: 3, currency: "EUR"}},
			Meeting: appointment{start: new(time.Unix(4, 0).UTC())}, Pattern: regexp.MustCompile("a+|b"), Random: random, Ratio: big.NewRat(5, 1),
		}
	}
	describe := func(v values) string {
		return fmt.Sprint(v.Price.amount, v.Cached.number, v.Amount.price.amount, v.Meeting.start, v.Pattern, v.Random.Uint64(), v.Ratio)
	}
	forEachRole(t, newValues, func(t *testing.T, value values) {
		testutil.AssertEqual(t, "the values", describe(value), describe(newValues()))
	})
}

// unstableNumber marshals to different bytes every time, as a type that ranges over a map does.
type unstableNumber struct{ number byte }

func (u unstableNumber) MarshalBinary() ([]byte, error) {
	return binary.AppendUvarint([]byte{u.number}, rand.Uint64()), nil
}

func (u *unstableNumber) UnmarshalBinary(data []byte) error {
	u.number = data[0]
	return nil
}

func TestValues_StateWithoutStableDigestIsRefused(t *testing.T) {
	_, err := newHolder(t, unstableNumber{number: 1}).Snapshot()
	testutil.AssertErrorIs(t, err, ErrType)
	assertRefused(t, map[float64]int{math.NaN(): 1, math.NaN(): 2}, "same encoding")
}

func TestTag_RenamedFieldRestores(t *testing.T) {
	type before struct{ Body string }
	type after struct {
		Text string `json:"text" replica:"Body"`
	}
	original := newHolder(t, before{Body: "hello"})
	renamed := newHolder(t, after{})
	renamed.restoreFrom(original.takeSnapshot())
	testutil.AssertEqual(t, "the renamed field", renamed.state.Value.Text, "hello")
	testutil.AssertEqual(t, "the digest", renamed.takeSnapshot().Digest(), original.takeSnapshot().Digest())
	testutil.AssertEqual(t, "the schema", renamed.takeSnapshot().Schema, original.takeSnapshot().Schema)

	// Format 1 ignored the tag, and stored the field under its Go name.
	renamed.restoreFrom(newHolder(t, struct{ Text string }{"format 1"}).takeSnapshot())
	testutil.AssertEqual(t, "the field from format 1", renamed.state.Value.Text, "format 1")
}
