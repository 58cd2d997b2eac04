package canonical

import (
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
)

func getTypeError[T any]() error {
	_, err := For[T]()
	return err
}

// handle marshals itself, and compares by address.
type handle struct{ name *string }

func (h handle) MarshalText() ([]byte, error) { return []byte(*h.name), nil }

func (h *handle) UnmarshalText(text []byte) error {
	h.name = new(string(text))
	return nil
}

// taggedMarshaler has a stored name that its own encoding cannot honour.
type taggedMarshaler struct {
	handle handle `replica:"Body"`
}

func (m taggedMarshaler) MarshalText() ([]byte, error)     { return m.handle.MarshalText() }
func (m *taggedMarshaler) UnmarshalText(text []byte) error { return m.handle.UnmarshalText(text) }

func TestFor_NamesFieldThatWouldNotRoundTrip(t *testing.T) {
	type hidden struct{ secret int } //nolint:unused // it exists to be refused
	type partial struct {
		A int
		B int `replica:"-"`
	}
	type colliding struct {
		A int
		B int `replica:"A"`
	}
	for expected, err := range map[string]error{
		".All[][].secret is unexported":    getTypeError[struct{ All map[int][]*hidden }](),
		".Mu.mu is unexported":             getTypeError[struct{ Mu sync.Mutex }](),
		".C is a chan":                     getTypeError[struct{ C chan int }](),
		".F is a func":                     getTypeError[struct{ F func() }](),
		".Err is an interface":             getTypeError[struct{ Err error }](),
		".Z is a complex128":               getTypeError[struct{ Z complex128 }](),
		".M[] has keys":                    getTypeError[struct{ M map[*int]int }](),
		".P[] has keys":                    getTypeError[struct{ P map[partial]int }](),
		".T[] has keys":                    getTypeError[struct{ T map[time.Time]int }](),
		".H[] has keys":                    getTypeError[struct{ H map[handle]int }](),
		".B has the same stored name as A": getTypeError[colliding](),
		".handle has a stored name":        getTypeError[taggedMarshaler](),
	} {
		testutil.AssertContains(t, err, expected)
	}
	testutil.AssertNoError(t, getTypeError[partial]())
}

func TestParseStoredName_HonoursOrRefusesEveryTag(t *testing.T) {
	const refused = ""
	for tag, expected := range map[reflect.StructTag]string{
		``:                            "Field",
		`help:"the replica: its ID"`:  "Field",
		`nonreplica:"x"`:              "Field",
		`replica:"Body"`:              "Body",
		`json:"x" replica:"type"`:     "type",
		`replica:"-"`:                 omittedName,
		`replica:""`:                  refused,
		`replica:"-,"`:                refused,
		`replica:",omitempty"`:        refused,
		`replica:"Body,omitempty"`:    refused,
		`replica:" -"`:                refused,
		`replica:-`:                   refused,
		`replica: "-"`:                refused,
		`Replica:"-"`:                 refused,
		`json:"x",replica:"-"`:        refused,
		`replica:"A" replica:"B"`:     refused,
		`json:unquoted replica:"Old"`: refused,
	} {
		name, err := parseStoredName(reflect.StructField{Name: "Field", Tag: tag})
		if name != expected || (err != nil) != (expected == refused) {
			t.Errorf("`%s` gives %q, %v; expected %q", tag, name, err, expected)
		}
	}
}
