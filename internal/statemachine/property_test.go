package statemachine

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tomcast/tomcast/internal/testutil"
)

const slotCount = 3

// heap is a state whose commands build arbitrary aliases and cycles between its slots.
type heap struct {
	Objects [slotCount]*object
	Lists   [slotCount][]object
	Maps    [slotCount]map[int]*object
	Bytes   [slotCount][]byte

	zone *time.Location `replica:"-"`
}

type object struct {
	Number  int
	Next    *object
	List    []object
	Map     map[int]*object
	Integer *big.Int
	Float   *big.Float
	Time    time.Time
	Price   price
}

type heapCommand struct{ Operation, Target, Source, Number int }

type heapOperation struct {
	apply func(h *heap, target, source *object, c heapCommand)
	// mayBeRefused marks an operation after which a snapshot may be refused.
	mayBeRefused bool
}

var heapOperations = []heapOperation{
	{apply: func(h *heap, _, _ *object, c heapCommand) { h.Objects[c.Target] = &object{Number: c.Number} }},
	{apply: func(h *heap, _, source *object, c heapCommand) { h.Objects[c.Target] = source }},
	{apply: func(h *heap, _, source *object, c heapCommand) { h.Objects[c.Target] = source.Next }},
	{apply: func(_ *heap, target, source *object, _ heapCommand) { target.Next = source }},
	{apply: func(_ *heap, target, _ *object, c heapCommand) { target.Number += c.Number + 1 }},

	{apply: func(h *heap, _, _ *object, c heapCommand) { h.Maps[c.Target] = h.Maps[c.Source] }},
	{apply: func(h *heap, _, source *object, c heapCommand) { h.Maps[c.Target][c.Number] = source }},
	{apply: func(h *heap, target, _ *object, c heapCommand) { target.Map = h.Maps[c.Source] }},

	{apply: func(h *heap, _, source *object, c heapCommand) {
		h.Lists[c.Target] = append(h.Lists[c.Source], object{Number: c.Number, Next: source})
	}},
	{apply: func(h *heap, _, _ *object, c heapCommand) { h.Lists[c.Target] = cutSlice(h.Lists[c.Source], c.Number) }},
	{apply: func(h *heap, target, _ *object, c heapCommand) { target.List = h.Lists[c.Source] }},
	{apply: func(h *heap, _, _ *object, c heapCommand) { selectElement(h.Lists[c.Target], c.Number).Number++ }},
	{apply: func(h *heap, _, _ *object, c heapCommand) {
		h.Bytes[c.Target] = append(h.Bytes[c.Source], byte(c.Number))
	}},
	{apply: func(h *heap, _, _ *object, c heapCommand) { h.Bytes[c.Target] = cutSlice(h.Bytes[c.Source], c.Number) }},
	{apply: func(h *heap, _, _ *object, c heapCommand) { *selectElement(h.Bytes[c.Target], c.Number) += 10 }},

	{apply: func(_ *heap, target, source *object, _ heapCommand) {
		target.Integer = source.Integer
		target.Float = source.Float
	}},
	{apply: func(_ *heap, target, _ *object, c heapCommand) {
		if target.Integer == nil {
			target.Integer = big.NewInt(1)
			target.Float = new(big.Float).SetPrec(uint(100 + c.Number)).SetMode(big.RoundingMode(c.Number)).SetInt64(1)
		}
		target.Integer.Lsh(target.Integer, 50)
		target.Float.Quo(target.Float, big.NewFloat(3))
	}},
	{apply: func(h *heap, target, _ *object, _ heapCommand) { target.Time = time.Unix(1e9, 0).In(h.zone) }},
	{apply: func(_ *heap, target, source *object, c heapCommand) {
		target.Time = source.Time.AddDate(0, c.Number, 0)
	}},

	{mayBeRefused: true, apply: func(h *heap, _, _ *object, c heapCommand) {
		h.Objects[c.Target] = selectElement(h.Lists[c.Source], c.Number)
	}},
	{mayBeRefused: true, apply: func(h *heap, _, _ *object, c heapCommand) {
		selectElement(h.Lists[c.Target], c.Number).List = h.Lists[c.Source]
	}},
	{mayBeRefused: true, apply: func(_ *heap, target, _ *object, c heapCommand) {
		target.Price = price{amount: c.Number, currency: strings.Repeat("$", c.Source)}
	}},
}

// cutSlice drops the first or the last element, if there is one.
func cutSlice[T any](slice []T, number int) []T {
	if len(slice) == 0 {
		return slice
	}
	return slice[number%2:][:len(slice)-1]
}

// selectElement returns a new variable if slice is empty.
func selectElement[T any](slice []T, number int) *T {
	if len(slice) == 0 {
		return new(T)
	}
	return &slice[number%len(slice)]
}

func newHeap(zone *time.Location) *heap {
	h := &heap{zone: zone}
	for slot := range slotCount {
		h.Maps[slot] = map[int]*object{}
	}
	return h
}

func (h *heap) Apply(c heapCommand) struct{} {
	for _, slot := range []int{c.Target, c.Source} {
		if h.Objects[slot] == nil {
			h.Objects[slot] = new(object)
		}
	}
	heapOperations[c.Operation].apply(h, h.Objects[c.Target], h.Objects[c.Source], c)
	return struct{}{}
}

// heapPrinter describes a heap without the codec. It numbers objects by address, so
// two descriptions are equal only if the same pointers and elements are aliased.
type heapPrinter struct {
	strings.Builder
	numbers map[*object]int
}

func describeHeap(h *heap) string {
	p := &heapPrinter{numbers: map[*object]int{}}
	for slot := range slotCount {
		p.printObject(h.Objects[slot])
		p.printContainers(h.Lists[slot], h.Maps[slot])
		fmt.Fprintf(p, "%x\n", h.Bytes[slot])
	}
	return p.String()
}

func (p *heapPrinter) printObject(o *object) {
	number, isPrinted := p.numbers[o]
	if isPrinted || o == nil {
		fmt.Fprintf(p, "#%d ", number)
		return
	}
	p.numbers[o] = len(p.numbers) + 1
	fmt.Fprint(p, "{", o.Number, o.Integer, o.Time, o.Price)
	if o.Float != nil {
		p.WriteString(describeFloat(o.Float))
	}
	p.printObject(o.Next)
	p.printContainers(o.List, o.Map)
	p.WriteString("} ")
}

func (p *heapPrinter) printContainers(list []object, entries map[int]*object) {
	p.WriteString("[")
	for i := range list {
		p.printObject(&list[i])
	}
	p.WriteString("] ")
	for key := range maxNumber + 1 {
		p.printObject(entries[key])
	}
}

const maxNumber = 5

var heapCommands = rapid.Custom(func(t *rapid.T) heapCommand {
	return heapCommand{
		Operation: rapid.IntRange(0, 1000*len(heapOperations)).Draw(t, "operation") % len(heapOperations),
		Target:    rapid.IntRange(0, slotCount-1).Draw(t, "target"),
		Source:    rapid.IntRange(0, slotCount-1).Draw(t, "source"),
		Number:    rapid.IntRange(0, maxNumber).Draw(t, "number"),
	}
})

// One replica is replaced by a restored copy after every command, unless the snapshot
// is refused. It must stay indistinguishable from a replica that never restores.
func TestRestore_BehavesAsOriginalOrIsRefused(t *testing.T) {
	zone := loadNewYork(t)
	rapid.Check(t, func(property *rapid.T) {
		original := newFixture(t, newHeap(zone))
		restored := newFixture(t, newHeap(zone))
		mayBeRefused := false
		for _, command := range rapid.SliceOfN(heapCommands, 30, 60).Draw(property, "commands") {
			mayBeRefused = mayBeRefused || heapOperations[command.Operation].mayBeRefused
			original.deliverCommand(command, NoCall)
			restored.deliverCommand(command, NoCall)
			snapshot, err := restored.Snapshot()
			if err != nil && !mayBeRefused {
				property.Fatalf("the snapshot was refused: %v", err)
			}
			if err == nil {
				restored.restoreFrom(snapshot)
			} else {
				testutil.RequireErrorIs(t, err, ErrType)
			}
			expected, actual := describeHeap(original.state), describeHeap(restored.state)
			if actual != expected {
				property.Fatalf("the restored state is\n%s\nexpected\n%s", actual, expected)
			}
			if err == nil && original.takeSnapshot().Digest() != snapshot.Digest() {
				property.Fatal("the digests of equal states differ")
			}
		}
	})
}
