package canonical

import "reflect"

// Private lets an exported type keep its stored fields out of its API. A struct whose
// only field is a Private, even an unexported one, is encoded as Value is.
type Private[T any] struct{ Value T }

func (*Private[T]) isPrivate() {}

const privateLayout = "private"

func isPrivateWrapper(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && reflect.PointerTo(t.Field(0).Type).Implements(reflect.TypeFor[interface{ isPrivate() }]())
}

func (built typeCodecs) buildPrivate(c *typeCodec, t reflect.Type, path string) (err error) {
	declared := t.Field(0)
	unwrap := func(v reflect.Value) reflect.Value { return exposeField(v, declared).Field(0) }
	c.layout = privateLayout
	c.encode = func(e *Encoder, v reflect.Value) { c.element.encode(e, unwrap(v)) }
	c.decode = func(d *Decoder, v reflect.Value) { c.element.decode(d, unwrap(v)) }
	c.element, err = built.build(declared.Type.Field(0).Type, path)
	return err
}
