package canonical

import (
	"fmt"
	"io/fs"
	"reflect"
	"sync"
	"time"
	_ "time/tzdata" // a node without a zone database must still decode every zone

	"github.com/vmihailenco/msgpack/v5"
)

// A time is an array of one of two lengths:
//
//	seconds, nanoseconds, offset                    UTC, Local or an unnamed fixed offset
//	seconds, nanoseconds, offset, name, isFixed     any other zone
const (
	shortTimeLength = 3
	longTimeLength  = 5
)

// loadedZones maps the names in the zone database to their *time.Location.
var loadedZones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := loadedZones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	// Other spellings of a path would let the cache grow without limit.
	if !fs.ValidPath(name) || name == "Local" {
		return nil, fmt.Errorf("unknown time zone %q", name)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, err
	}
	loadedZones.Store(name, zone)
	return zone, nil
}

// hasFixedOffset reports whether the zone of t has no transitions.
func hasFixedOffset(t time.Time) bool {
	start, end := t.ZoneBounds()
	return start.IsZero() && end.IsZero()
}

func (e *Encoder) encodeTime(v reflect.Value) {
	t := *v.Addr().Interface().(*time.Time)
	zone := t.Location()
	abbreviation, offset := t.Zone()
	isFixed := abbreviation == zone.String() && hasFixedOffset(t)
	length := longTimeLength
	switch {
	case zone == time.UTC, isFixed && abbreviation == "" && offset != 0:
		length = shortTimeLength
	case zone == time.Local:
		length = shortTimeLength
		if e.purpose != purposeCommand {
			e.annotations = append(e.annotations, annotation{offset: e.out.offset(), kind: annotationLocalTime})
		}
	case !isFixed:
		e.fail(validateZone(t))
	}
	_ = e.msgpack.EncodeArrayLen(length)
	_ = e.msgpack.EncodeInt(t.Unix())
	_ = e.msgpack.EncodeInt(int64(t.Nanosecond()))
	_ = e.msgpack.EncodeInt(int64(offset))
	if length == longTimeLength {
		_ = e.msgpack.EncodeString(zone.String())
		_ = e.msgpack.EncodeBool(isFixed)
	}
}

// validateZone checks that the name of the zone of t is enough to restore it.
func validateZone(t time.Time) error {
	name := t.Location().String()
	zone, err := loadZone(name)
	if err != nil {
		return fmt.Errorf("the time's zone is not in the zone database: %w", err)
	}
	abbreviation, offset := t.Zone()
	loadedAbbreviation, loadedOffset := t.In(zone).Zone()
	if abbreviation != loadedAbbreviation || offset != loadedOffset {
		return fmt.Errorf("the time's zone %q differs from the one of that name in the zone database", name)
	}
	return nil
}

func (d *Decoder) decodeTime(v reflect.Value) {
	isLocal := d.annotations.find(d.in.offset()).kind == annotationLocalTime
	length := d.readElementCount(v, (*msgpack.Decoder).DecodeArrayLen)
	var numbers [shortTimeLength]int64
	var err error
	for i := 0; i < len(numbers) && err == nil; i++ {
		numbers[i], err = d.msgpack.DecodeInt64()
	}
	if !d.requireFit(err == nil && (length == shortTimeLength || length == longTimeLength), v) {
		return
	}
	offset := int(numbers[2])
	zone := time.UTC
	switch {
	case length == longTimeLength:
		zone = d.decodeZone(v, offset)
	case isLocal:
		zone = time.Local
	case offset != 0:
		zone = time.FixedZone("", offset)
	}
	if d.err == nil {
		*v.Addr().Interface().(*time.Time) = time.Unix(numbers[0], numbers[1]).In(zone)
	}
}

func (d *Decoder) decodeZone(v reflect.Value, offset int) *time.Location {
	name := string(d.readBytes())
	isFixed, err := d.msgpack.DecodeBool()
	if !d.requireFit(err == nil, v) || isFixed {
		return time.FixedZone(name, offset)
	}
	zone, err := loadZone(name)
	d.fail(err)
	return zone
}
