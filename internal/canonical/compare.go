package canonical

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"time"
)

// compareValues returns an error that names a field in which two addressable values
// of one type differ. Unlike reflect.DeepEqual, it uses a type's own Equal method,
// treats nil and empty as equal, and skips omitted fields, the types of package
// sync and unsafe pointers.
func compareValues(original, decoded reflect.Value) (err error) {
	defer convertPanic(&err)
	c := comparison{pending: []valuePair{{original: original, decoded: decoded}}}
	for len(c.pending) > 0 {
		c.current = c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		if c.isShallowEqual(c.current.original, c.current.decoded) {
			continue
		}
		if c.current.fieldName == "" {
			return fmt.Errorf("the %v differs", c.current.original.Type())
		}
		return fmt.Errorf("its field %s differs", c.current.fieldName)
	}
	return nil
}

// comparison uses an explicit stack, since the values may be nested to any depth.
type comparison struct {
	current valuePair
	pending []valuePair
	visited map[referencePair]bool
}

type valuePair struct {
	original, decoded reflect.Value
	fieldName         string // of the innermost enclosing field
}

type referencePair struct {
	valueType         reflect.Type
	original, decoded uintptr
	length            int
}

// push schedules a comparison of two components of the current pair.
func (c *comparison) push(original, decoded reflect.Value) {
	c.pending = append(c.pending, valuePair{original: makeAddressable(original), decoded: makeAddressable(decoded), fieldName: c.current.fieldName})
}

func makeAddressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	variable := reflect.New(v.Type()).Elem()
	variable.Set(v)
	return variable
}

// markVisited reports whether two references need a comparison: it ends cycles.
func (c *comparison) markVisited(a, b reflect.Value, length int) bool {
	pair := referencePair{valueType: a.Type(), original: a.Pointer(), decoded: b.Pointer(), length: length}
	if pair.original == pair.decoded || c.visited[pair] {
		return false
	}
	if c.visited == nil {
		c.visited = map[referencePair]bool{}
	}
	c.visited[pair] = true
	return true
}

// isShallowEqual compares a and b apart from their components, which it pushes.
func (c *comparison) isShallowEqual(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Struct:
		return c.isStructEqual(a, b)
	case reflect.Slice, reflect.Array:
		return c.isSequenceEqual(a, b)
	case reflect.Map:
		return c.isMapEqual(a, b)
	case reflect.Pointer, reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		if a.Kind() == reflect.Interface || c.markVisited(a, b, 0) {
			c.push(a.Elem(), b.Elem())
		}
		return a.Elem().Type() == b.Elem().Type()
	case reflect.Func, reflect.Chan:
		return a.IsNil() == b.IsNil()
	case reflect.UnsafePointer:
		return true
	case reflect.Float32, reflect.Float64:
		return math.Float64bits(a.Float()) == math.Float64bits(b.Float()) || math.IsNaN(a.Float()) && math.IsNaN(b.Float())
	}
	return a.Equal(b)
}

func (c *comparison) isSequenceEqual(a, b reflect.Value) bool {
	switch {
	case a.Len() != b.Len():
		return false
	case a.Type().Elem() == reflect.TypeFor[byte]():
		return bytes.Equal(a.Bytes(), b.Bytes())
	case a.Kind() == reflect.Array || c.markVisited(a, b, a.Len()):
		for i := range a.Len() {
			c.push(a.Index(i), b.Index(i))
		}
	}
	return true
}

func (c *comparison) isMapEqual(a, b reflect.Value) bool {
	if a.Len() != b.Len() {
		return false
	}
	if !c.markVisited(a, b, 0) {
		return true
	}
	for key, original := range a.Seq2() {
		decoded := b.MapIndex(key)
		if !decoded.IsValid() {
			return false
		}
		c.push(original, decoded)
	}
	return true
}

func (c *comparison) isStructEqual(a, b reflect.Value) bool {
	t := a.Type()
	if t.PkgPath() == "sync" {
		return true
	}
	if t == reflect.TypeFor[time.Time]() {
		return isTimeEqual(a.Interface().(time.Time), b.Interface().(time.Time))
	}
	if isKnownExact(t) {
		if m := findMarshaler(t); m != nil {
			return m.haveEqualEncodings(a, b)
		}
	}
	isEqual, hasMethod := callEqualMethod(a, b)
	if hasMethod {
		return isEqual
	}
	for declared := range t.Fields() {
		if declared.Name != "_" && !isOmitted(declared) {
			c.pending = append(c.pending, valuePair{original: exposeField(a, declared), decoded: exposeField(b, declared), fieldName: declared.Name})
		}
	}
	return true
}

// exposeField returns a field of v without reflect's restrictions on unexported ones.
func exposeField(v reflect.Value, declared reflect.StructField) reflect.Value {
	return reflect.NewAt(declared.Type, v.Field(declared.Index[0]).Addr().UnsafePointer()).Elem()
}

func isTimeEqual(a, b time.Time) bool {
	_, offsetA := a.Zone()
	_, offsetB := b.Zone()
	hasSameRules := a.Location().String() == b.Location().String() || hasFixedOffset(a)
	return a.Equal(b) && offsetA == offsetB && hasSameRules
}

// callEqualMethod calls a's method Equal(T) bool or Equal(*T) bool, if it has one.
func callEqualMethod(a, b reflect.Value) (isEqual, hasMethod bool) {
	method := a.Addr().MethodByName("Equal")
	if !method.IsValid() {
		return false, false
	}
	signature := method.Type()
	if signature.NumIn() != 1 || signature.NumOut() != 1 || signature.Out(0).Kind() != reflect.Bool {
		return false, false
	}
	for _, argument := range []reflect.Value{b, b.Addr()} {
		if signature.In(0) == argument.Type() {
			return method.Call([]reflect.Value{argument})[0].Bool(), true
		}
	}
	return false, false
}
