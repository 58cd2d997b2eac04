package canonical

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/tomcast/tomcast/internal/testutil"
)

type pair struct {
	A int16
	B string
}

type octet uint8

type allKinds struct {
	Flag    bool
	Small   int8
	Large   uint64
	Signed  int64
	Single  float32
	Double  float64
	Text    string
	Bytes   []byte
	Octets  []octet
	Hash    [3]byte
	Pair    [2]pair
	Lists   [][]string
	Map     map[pair][]int
	Set     map[uint32]struct{}
	Pointer **map[string]bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encodeValue[T any](value T) []byte {
	return must(must(For[T]()).Append(new(Encoder), nil, &value))
}

func decodeValue[T any](encoded []byte) (value T, err error) {
	err = must(For[T]()).Decode(new(Decoder), encoded, &value)
	return value, err
}

func getDecodeError[T any](encoded []byte) error {
	_, err := decodeValue[T](encoded)
	return err
}

func measureAllocatedBytes(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestCodec_RoundTripsToEqualBytes(t *testing.T) {
	values := rapid.Make[allKinds]()
	for seed := range 50 {
		value := values.Example(seed)
		encoded := encodeValue(value)
		decoded, err := decodeValue[allKinds](encoded)
		if err != nil || !reflect.DeepEqual(decoded, value) || !bytes.Equal(encodeValue(decoded), encoded) {
			t.Fatalf("seed %d: %+v decoded as %+v, %v", seed, value, decoded, err)
		}
	}
}

func TestCodec_WritesMsgpack(t *testing.T) {
	var decoded struct{ Pairs map[string]pair }
	expected := struct{ Pairs map[string]pair }{map[string]pair{"k": {-300, "b"}}}
	testutil.RequireNoError(t, msgpack.Unmarshal(encodeValue(expected), &decoded))
	testutil.AssertEqual(t, "the decoded value", decoded, expected)
}

// Replicas compare their states as bytes, so the order of keys is part of the format.
func TestCodec_SortsMapByEncodedKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, prefixLength := range []int{0, 5, 13, 14, 15, 16, 30, 31, maxRadixDepth - 4, maxRadixDepth, 300} {
		for _, keyCount := range []int{2, maxComparisonSortKeys, maxComparisonSortKeys + 1, 3000} {
			values := map[string]int{}
			var entries [][]byte
			for len(values) < keyCount {
				key := strings.Repeat("x", prefixLength)
				for range random.IntN(20) {
					key += string([]byte{"\x00a\xff"[random.IntN(3)]})
				}
				if values[key] == 0 {
					values[key] = len(values) + 1
					entries = append(entries, append(encodeValue(key), encodeValue(values[key])...))
				}
			}
			slices.SortFunc(entries, bytes.Compare)
			if !bytes.HasSuffix(encodeValue(values), bytes.Join(entries, nil)) {
				t.Errorf("%d keys with a common prefix of %d bytes are out of order", keyCount, prefixLength)
			}
		}
	}
}

// A keyed command's bytes must be identical in every attempt.
func TestCodec_IgnoresAddressesAndCapacity(t *testing.T) {
	arrays := make([]int, 20)
	low, high := arrays[:3], arrays[10:13]
	first := encodeValue([][]int{low, low[1:], high, high[2:]})
	second := encodeValue([][]int{high, high[1:], low, low[2:]})
	testutil.AssertEqual(t, "the encoding with the arrays swapped", second, first)
	testutil.AssertEqual(t, "the encoding of disjoint slices", encodeValue([][]int{low, high}), encodeValue([][]int{{0, 0, 0}, {0, 0, 0}}))
}

func TestCodec_RoundTripsUnexportedFields(t *testing.T) {
	type record struct {
		time.Time     // its MarshalBinary must not encode the whole record
		Sum, Balanced big.Int
		Addresses     map[netip.Addr]bool
		NegativeZero  float64
	}
	address := netip.MustParseAddr("fe80::1%eth0")
	value := record{
		Time:      time.Date(1500, 1, 2, 3, 4, 5, 6, time.FixedZone("KST", 9*3600)),
		Addresses: map[netip.Addr]bool{address: true}, NegativeZero: math.Copysign(0, -1),
	}
	value.Sum.Lsh(big.NewInt(1), 100)
	value.Balanced.Sub(&value.Sum, &value.Sum) // 0, but not the zero value
	decoded := must(decodeValue[record](encodeValue(value)))
	if decoded.String() != value.String() || decoded.Sum.Cmp(&value.Sum) != 0 || !decoded.Addresses[address] || !math.Signbit(decoded.NegativeZero) {
		t.Errorf("decoded %#v", decoded)
	}
	value.Balanced = big.Int{}
	testutil.AssertEqual(t, "the encoding of an equal value", encodeValue(decoded), encodeValue(value))
}

func TestDecode_ReadsFormat1(t *testing.T) {
	float := must(decodeValue[big.Float]([]byte("\xc4\x031.5")))
	testutil.AssertEqual(t, "the big.Float", &float, 1.5)
	instant := must(decodeValue[time.Time]([]byte{0x93, 10, 20, 60}))
	testutil.AssertEqual(t, "the time", instant.Format(time.RFC3339Nano), "1970-01-01T00:01:10.00000002+00:01")

	type chain *chain
	length := 0
	for link := must(decodeValue[chain](append(bytes.Repeat([]byte{0x91}, 5*deferralDepth), 0xc0))); link != nil; link = *link {
		length++
	}
	testutil.AssertEqual(t, "the length of a chain without deferral", length, 5*deferralDepth)
}

func TestDecode_RefusesValueThatDoesNotFit(t *testing.T) {
	type newer struct {
		A     int16
		Extra bool
	}
	testutil.AssertEqual(t, "a value whose new field is zero", must(decodeValue[pair](encodeValue(newer{A: 1}))), pair{A: 1})
	for err, expected := range map[error]string{
		getDecodeError[pair](encodeValue(newer{Extra: true})):           `no field "Extra"`,
		getDecodeError[pair](encodeValue(struct{ A int }{1 << 15})):     "pair.A: the value does not fit",
		getDecodeError[uint64](encodeValue(-1)):                         "does not fit",
		getDecodeError[int64](encodeValue(uint64(1 << 63))):             "does not fit",
		getDecodeError[float32](encodeValue(0.1)):                       "does not fit",
		getDecodeError[[2]int](encodeValue([3]int{})):                   "does not fit",
		getDecodeError[int](encodeValue("text")):                        "does not fit",
		getDecodeError[int](append(encodeValue(1), 0)):                  "left over",
		getDecodeError[time.Time]([]byte("\x95\x00\x00\x00\xa2No\xc2")): "unknown time zone",
	} {
		testutil.AssertContains(t, err, expected)
	}
}

type nestedSlice []nestedSlice

func TestCodec_LimitsDepthOfSlices(t *testing.T) {
	var nested nestedSlice
	for range maxDepth + 1 {
		nested = nestedSlice{nested}
	}
	_, err := must(For[nestedSlice]()).Append(new(Encoder), nil, &nested)
	testutil.AssertErrorIs(t, err, errTooDeep)
	testutil.AssertErrorIs(t, getDecodeError[nestedSlice](append(bytes.Repeat([]byte{0x91}, maxDepth+1), 0xc0)), errTooDeep)
}

func TestDecode_RefusesFalseLengthsWithoutAllocating(t *testing.T) {
	annotateEmptySlice := func(a annotation) []byte { return append(encodeAnnotations([]annotation{a}), 0x90) }
	inputs := [][]byte{
		{0xdd, 0x7f, 0xff, 0xff, 0xff},
		bytes.Repeat([]byte{0xdc, 0x10, 0x00}, 4000),
		{0xc9, 0x7f, 0xff, 0xff, 0xff, annotationTableType},
		annotateEmptySlice(annotation{kind: annotationCapacity, capacity: 1 << 30}),
		annotateEmptySlice(annotation{kind: annotationSharedArray, arrayLength: 1 << 30}),
		annotateEmptySlice(annotation{kind: annotationSharedArray, arrayLength: 1, arrayIndex: 2}),
	}
	allocated := measureAllocatedBytes(func() {
		for _, encoded := range inputs {
			if getDecodeError[nestedSlice](encoded) == nil {
				t.Errorf("%.20x was decoded", encoded)
			}
		}
	})
	if allocated > 1<<20 {
		t.Errorf("decoding allocated %d bytes", allocated)
	}
}
