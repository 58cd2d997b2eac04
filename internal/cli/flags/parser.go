package flags

import (
	"encoding"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// variablePrefix starts the name of every flag's environment variable.
const variablePrefix = "TOMCAST_"

// Parse fills grammar from args and the environment. It differs from kong's defaults:
//
//   - A string arrives byte for byte. A value that kong would alter is rejected.
//   - Integers are decimal, so 010 is ten.
//   - A variable is not parsed if its flag is given, and an empty variable is unset.
//
// It changes the environment while it runs, so call it before starting goroutines.
func Parse(grammar any, args []string, options ...kong.Option) (*kong.Context, error) {
	options = append(options,
		kong.KindMapper(reflect.String, kong.MapperFunc(decodeString)),
		// With any resolver, kong reports an invalid variable only if nothing else sets the flag.
		kong.Resolvers(kong.ResolverFunc(func(*kong.Context, *kong.Path, *kong.Flag) (any, error) { return nil, nil })),
		kong.PostBuild(guardLossyMappers))
	for _, kind := range []reflect.Kind{
		reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64,
	} {
		options = append(options, kong.KindMapper(kind, kong.MapperFunc(decodeDecimal)))
	}
	parser, err := kong.New(grammar, options...)
	if err != nil {
		return nil, err
	}
	restore := unsetEmptyVariables()
	defer restore() // a child process inherits the environment as it was
	return parser.Parse(args)
}

func unsetEmptyVariables() (restore func()) {
	var names []string
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value == "" && strings.HasPrefix(name, variablePrefix) {
			names = append(names, name)
			_ = os.Unsetenv(name) // the name is valid
		}
	}
	return func() {
		for _, name := range names {
			_ = os.Setenv(name, "")
		}
	}
}

// decodeString replaces kong's mapper, which passes the text through JSON and so
// replaces each byte that is not UTF-8 with U+FFFD.
func decodeString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	target.SetString(token.String())
	return nil
}

func decodeDecimal(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("integer")
	if err != nil {
		return err
	}
	text, bits := token.String(), target.Type().Bits()
	if target.CanUint() {
		n, err := strconv.ParseUint(text, 10, bits)
		if err != nil {
			return fmt.Errorf("expected a decimal integer from 0 to %d but got %q", ^uint64(0)>>(64-bits), text)
		}
		target.SetUint(n)
		return nil
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return fmt.Errorf("expected a decimal integer of at most %d bits but got %q", bits, text)
	}
	target.SetInt(n)
	return nil
}

// guardLossyMappers makes each value that decodeString does not see whole reject invalid UTF-8.
func guardLossyMappers(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		if value, ok := node.(*kong.Value); ok && hasLossyMapper(value) {
			value.Mapper = validUTF8Mapper{value.Mapper}
		}
		return next(nil)
	})
}

func hasLossyMapper(value *kong.Value) bool {
	if value.IsBool() || value.IsCounter() {
		return false
	}
	valueType := value.Target.Type()
	if valueType.Kind() == reflect.Pointer || valueType.Kind() == reflect.Slice {
		valueType = valueType.Elem()
	}
	isSplit := value.IsMap() || value.IsSlice() && value.Flag != nil
	return isSplit || value.Tag.Type != "" || reflect.PointerTo(valueType).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

type validUTF8Mapper struct{ kong.Mapper }

func (m validUTF8Mapper) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	unread := ctx.Scan.PeekAll()
	err := m.Mapper.Decode(ctx, target)
	for _, token := range unread[:max(0, len(unread)-ctx.Scan.Len())] {
		if !utf8.ValidString(token.String()) {
			return fmt.Errorf("%q is not valid UTF-8", token.String())
		}
	}
	return err
}
