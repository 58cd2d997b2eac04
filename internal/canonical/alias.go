package canonical

import (
	"cmp"
	"fmt"
	"slices"
)

// identity is the target of a pointer or map. Addresses are stable during an
// encoding, because every value that it reaches is live and on the heap.
type identity struct {
	address uintptr
	element *typeCodec // nil for a map
}

// rankTable numbers identities in order of first appearance. The first few are
// searched linearly, so that a typical command allocates nothing.
type rankTable struct {
	first      [8]identity
	firstCount int
	later      map[identity]int
}

func (t *rankTable) count() int { return t.firstCount + len(t.later) }

func (t *rankTable) reset() {
	t.firstCount = 0
	t.later = nil
}

func (t *rankTable) findOrAdd(id identity) (rank int, isRepeat bool) {
	rank = slices.Index(t.first[:t.firstCount], id)
	if rank >= 0 {
		return rank, true
	}
	rank, isRepeat = t.later[id]
	if isRepeat {
		return rank, true
	}
	rank = t.count()
	if rank < len(t.first) {
		t.first[rank] = id
		t.firstCount++
		return rank, false
	}
	if t.later == nil {
		t.later = map[identity]int{}
	}
	t.later[id] = rank
	return rank, false
}

// region is the memory behind one slice, or one distinct pointer.
type region struct {
	start            uintptr
	length, capacity int // in elements
	offset           int // of the slice in the body, or notSlice
	element          *typeCodec
	field            *field
}

const notSlice = -1

func (r *region) end() uintptr { return r.start + uintptr(r.capacity)*r.element.size }

func (r *region) describe() string {
	kind := "slice"
	if r.offset == notSlice {
		kind = "pointer"
	}
	if r.field == nil {
		return "the top-level value"
	}
	return fmt.Sprintf("a %s in %s", kind, r.field.path)
}

// computeCapacityLimit bounds the total capacity, in elements, that the annotations
// of a body may declare. It keeps false annotations from allocating without limit.
func computeCapacityLimit(purpose purpose, bodySize int) int {
	if purpose == purposeState {
		return 2*bodySize + 1<<24
	}
	return bodySize
}

// annotateSlices annotates the slices that overlap, and in a state those with spare
// capacity. It fails if any other regions overlap, as they would be decoded as copies.
func (e *Encoder) annotateSlices() error {
	slices.SortFunc(e.regions, func(a, b region) int { return cmp.Compare(a.start, b.start) })
	timeCount := len(e.annotations)
	if e.purpose == purposeState {
		totalCapacity, err := e.annotateRegions(e.regions)
		if err != nil || totalCapacity <= computeCapacityLimit(e.purpose, e.out.offset()) {
			return err
		}
		e.annotations = e.annotations[:timeCount]
	}
	for i := range e.regions {
		e.regions[i].capacity = e.regions[i].length
	}
	_, err := e.annotateRegions(slices.DeleteFunc(e.regions, func(r region) bool { return r.length == 0 }))
	return err
}

// annotateRegions splits regions, which are sorted by start, into groups that
// overlap. It returns the total capacity that it declared.
func (e *Encoder) annotateRegions(regions []region) (totalCapacity int, err error) {
	for len(regions) > 0 {
		furthest := &regions[0] // the region of the group that ends last
		groupSize := 1
		for ; groupSize < len(regions) && regions[groupSize].start < furthest.end(); groupSize++ {
			next := &regions[groupSize]
			if next.offset == notSlice || furthest.offset == notSlice || next.element != furthest.element {
				return 0, newOverlapError(furthest, next)
			}
			if next.end() > furthest.end() {
				furthest = next
			}
		}
		totalCapacity += e.annotateGroup(regions[:groupSize], furthest.end())
		regions = regions[groupSize:]
	}
	return totalCapacity, nil
}

// annotateGroup annotates the slices of one array, and returns the capacity that it declared.
func (e *Encoder) annotateGroup(group []region, end uintptr) int {
	first := &group[0]
	if len(group) == 1 {
		if first.capacity == first.length {
			return 0
		}
		e.annotations = append(e.annotations, annotation{offset: first.offset, kind: annotationCapacity, capacity: first.capacity})
		return first.capacity
	}
	arrayLength := int((end - first.start) / first.element.size)
	// The lowest offset names the array, so that the table does not depend on addresses.
	arrayID := slices.MinFunc(group, func(a, b region) int { return cmp.Compare(a.offset, b.offset) }).offset
	for _, r := range group {
		e.annotations = append(e.annotations, annotation{
			offset: r.offset, kind: annotationSharedArray, capacity: r.capacity,
			arrayID: arrayID, arrayLength: arrayLength, arrayIndex: int((r.start - first.start) / r.element.size),
		})
	}
	return arrayLength
}

func newOverlapError(outer, inner *region) error {
	if inner.start == outer.start && (inner.end() > outer.end() || inner.end() == outer.end() && inner.offset != notSlice) {
		outer, inner = inner, outer
	}
	return fmt.Errorf("%s refers to memory inside that of %s, and would become a copy: store an index or a key instead, or allocate the target separately",
		inner.describe(), outer.describe())
}
