package canonical

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Feature is something that a decoder must support: a path of stored field names
// with the kind of value at its end, or a width of the number there. A decoder that
// has every feature that a value uses can decode that value.
type Feature struct {
	Hash uint64
	// Description names the feature, as in `enqueue.Tags[] (string)`.
	Description string
}

// FeatureTree lists the features of a type. It depends on no Go type name, and is
// safe for concurrent use.
type FeatureTree[T any] struct {
	// All must not be modified.
	All  []Feature
	root *featureNode
}

type featureNode struct {
	codec   *typeCodec
	path    string
	parent  *featureNode
	feature int // in FeatureTree.All; the features of widths follow it
	// widths lists, in bits, the narrower number types that a value may overflow.
	widths []int
	// children holds the nodes of the fields, or of the key and then the element.
	children []*featureNode
	// recursion is the ancestor of the same type, whose children serve this node too.
	recursion *featureNode
}

// NewFeatureTree returns the features of T, under the given root name. It keeps the
// maxCount features that are nearest to the root.
func (c Codec[T]) NewFeatureTree(name string, maxCount int) *FeatureTree[T] {
	tree := &FeatureTree[T]{root: &featureNode{codec: c.root, path: name}}
	for queue := []*featureNode{tree.root}; len(queue) > 0; queue = queue[1:] {
		node := queue[0]
		kind, widths := node.codec.classify()
		if len(tree.All)+1+len(widths) > maxCount {
			for _, excess := range queue {
				excess.codec = nil
			}
			break
		}
		node.feature = len(tree.All)
		node.widths = widths
		tree.addFeature(node.path, kind)
		for _, width := range widths {
			tree.addFeature(node.path, fmt.Sprintf("%s of more than %d bits", kind, width))
		}
		node.addChildren()
		queue = append(queue, node.children...)
	}
	return tree
}

func (t *FeatureTree[T]) addFeature(path, kind string) {
	description := fmt.Sprintf("%s (%s)", path, kind)
	t.All = append(t.All, Feature{Hash: xxhash.Sum64String(description), Description: description})
}

// classify returns the kind that c has in a feature, and the widths of a number.
func (c *typeCodec) classify() (kind string, widths []int) {
	kind = strings.TrimRight(c.layout, "0123456789")
	minWidth := 8
	switch {
	case c.isByteSequence():
		return c.layout + " of bytes", nil
	case kind == "float":
		minWidth = 32
	case kind != "int" && kind != "uint":
		return c.layout, nil
	}
	for width := minWidth; width < 8*int(c.size); width *= 2 {
		widths = append(widths, width)
	}
	return kind, widths
}

func (c *typeCodec) isByteSequence() bool {
	return c.key == nil && c.element != nil && c.element.layout == "uint8" && c.layout != reflect.Pointer.String()
}

func (n *featureNode) addChildren() {
	for ancestor := n.parent; ancestor != nil; ancestor = ancestor.parent {
		if ancestor.codec == n.codec {
			n.recursion = ancestor
			return
		}
	}
	addChild := func(codec *typeCodec, suffix string) {
		n.children = append(n.children, &featureNode{codec: codec, path: n.path + suffix, parent: n})
	}
	c := n.codec
	for _, f := range c.fields {
		addChild(f.typeCodec, "."+f.storedName)
	}
	if c.key != nil {
		addChild(c.key, "[key]")
	}
	switch {
	case c.element == nil || c.isByteSequence() || c.layout == privateLayout:
	case c.layout == reflect.Pointer.String():
		addChild(c.element, "")
	default:
		addChild(c.element, "[]")
	}
}

// FindUsed returns the features that the encoding of *value uses, outermost first.
// The value must have been encoded without an error.
func (t *FeatureTree[T]) FindUsed(value *T) (used []Feature) {
	search := featureSearch{isUsed: make([]bool, len(t.All)), isVisited: map[visitedReference]bool{}}
	search.push(t.root, reflect.ValueOf(value).Elem())
	for len(search.stack) > 0 {
		next := search.stack[len(search.stack)-1]
		search.stack = search.stack[:len(search.stack)-1]
		search.visit(next.node, next.value)
	}
	for i, feature := range t.All {
		if search.isUsed[i] {
			used = append(used, feature)
		}
	}
	return used
}

// featureSearch has its own stack, since a linked list may have any length.
type featureSearch struct {
	isUsed    []bool
	isVisited map[visitedReference]bool
	stack     []featureVisit
}

type featureVisit struct {
	node  *featureNode
	value reflect.Value // addressable
}

type visitedReference struct {
	node    *featureNode
	address uintptr
}

func (s *featureSearch) push(node *featureNode, v reflect.Value) {
	if node.codec == nil {
		return // beyond maxCount
	}
	s.isUsed[node.feature] = true
	for i, width := range node.widths {
		if overflowsWidth(v, width) {
			s.isUsed[node.feature+1+i] = true
		}
	}
	if node.recursion != nil {
		node = node.recursion
	}
	if len(node.children) > 0 {
		s.stack = append(s.stack, featureVisit{node: node, value: v})
	}
}

func overflowsWidth(v reflect.Value, width int) bool {
	switch {
	case v.CanInt():
		highBits := v.Int() >> (width - 1)
		return highBits != 0 && highBits != -1
	case v.CanUint():
		return v.Uint()>>width != 0
	}
	return float64(float32(v.Float())) != v.Float()
}

func (s *featureSearch) visit(node *featureNode, v reflect.Value) {
	pushEntry := func(key, value reflect.Value) {
		s.push(node.children[0], copyToVariable(key))
		s.push(node.children[1], copyToVariable(value))
	}
	switch {
	case node.codec.fields != nil:
		for i, f := range node.codec.fields {
			if !f.isZero(v.Field(f.index)) {
				s.push(node.children[i], v.Field(f.index))
			}
		}
	case v.Kind() == reflect.Struct:
		unwrapSortedMap(v, v.Type().Field(0)).visitEntries(pushEntry)
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		for i := range v.Len() {
			s.push(node.children[0], v.Index(i))
		}
	case v.IsNil() || !s.markVisited(node, v):
	case v.Kind() == reflect.Pointer:
		s.push(node.children[0], v.Elem())
	default:
		for entry := v.MapRange(); entry.Next(); {
			pushEntry(entry.Key(), entry.Value())
		}
	}
}

// markVisited reports whether this is the first visit to a pointer or map at node.
func (s *featureSearch) markVisited(node *featureNode, v reflect.Value) (isFirst bool) {
	reference := visitedReference{node: node, address: v.Pointer()}
	isFirst = !s.isVisited[reference]
	s.isVisited[reference] = true
	return isFirst
}

func copyToVariable(v reflect.Value) reflect.Value {
	variable := reflect.New(v.Type()).Elem()
	variable.Set(v)
	return variable
}
