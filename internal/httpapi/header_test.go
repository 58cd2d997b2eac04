package httpapi

import (
	"strings"
	"testing"
)

func TestParseKey_ReadsBareAndQuotedForms(t *testing.T) {
	longest := strings.Repeat("k", MaxKeyBytes)
	for value, expected := range map[string]string{
		`k1`: "k1", `"k1"`: "k1", `a"b\`: `a"b\`, `"a\"b\\"`: `a"b\`, `" k "`: " k ", `"` + longest + `"`: longest,
		// An empty expected key means an error.
		``: "", `""`: "", `"`: "", `"k1`: "", `"k1";x=1`: "", `"a"b"`: "", `"a\n"`: "", `"a\"`: "", longest + "k": "",
	} {
		key, err := ParseKey(value)
		if (err != nil) != (expected == "") || err == nil && key != expected {
			t.Errorf("ParseKey(%q) is %q, %v; expected %q", value, key, err, expected)
		}
	}
}

func FuzzFormatKey_SurvivesAHeaderByteForByte(f *testing.F) {
	for _, key := range []string{"k", `"k"`, " k\t", `\"`, "caf\xe9", " caf\xe9", "a\nb"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		value, err := FormatKey(key)
		if err != nil {
			return
		}
		parsed, err := ParseKey(strings.Trim(value, " \t"))
		if err != nil || parsed != key || strings.ContainsAny(value, "\r\n") {
			t.Errorf("key %q is sent as %q and read as %q, %v", key, value, parsed, err)
		}
	})
}
