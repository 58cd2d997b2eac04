package messages

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"slices"
	"unicode/utf8"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// payloadEncoding writes a payload as a field of a line. Its output has no CR or LF,
// so a payload cannot end its line or forge an event.
type payloadEncoding struct {
	prefix, suffix string
	accepts        func(payload []byte) bool
	// appendFragment appends a non-empty start of a non-empty rest, in about budgetBytes
	// bytes, and returns how much of rest it consumed.
	appendFragment func(b, rest []byte, budgetBytes int) ([]byte, int)
}

var base64Encoding = &payloadEncoding{
	prefix:         httpapi.DataPrefix,
	suffix:         httpapi.DataSuffix,
	accepts:        func([]byte) bool { return true },
	appendFragment: appendBase64,
}

// payloadEncodings are the values of the parameter "encoding". A payload that one does not accept is sent in base64.
var payloadEncodings = map[string]*payloadEncoding{
	"base64": base64Encoding,
	"text":   {prefix: `,"text":"`, suffix: `"}`, accepts: utf8.Valid, appendFragment: appendText},
	"json":   {prefix: `,"json":`, suffix: `}`, accepts: isJSON, appendFragment: appendJSON},
}

func appendBase64(b, rest []byte, budgetBytes int) ([]byte, int) {
	size := min(3*(budgetBytes/4+1), len(rest)) // a multiple of 3, so that the fragments join without padding
	return base64.StdEncoding.AppendEncode(b, rest[:size]), size
}

func appendText(b, rest []byte, budgetBytes int) ([]byte, int) {
	size := min(budgetBytes/len(`\u0000`)+1, len(rest))
	for size < len(rest) && !utf8.RuneStart(rest[size]) {
		size++
	}
	start := len(b)
	b, _ = jsontext.AppendQuote(b, rest[:size]) // it fails only on invalid UTF-8
	return slices.Delete(b[:len(b)-1], start, start+1), size
}

// maxJSONDepth keeps a line within what common parsers accept, so that one payload cannot stop a reader.
const maxJSONDepth = 64

func isJSON(payload []byte) bool {
	if !jsontext.Value(payload).IsValid() {
		return false
	}
	depth := 0
	isInString := false
	for i := 0; i < len(payload) && depth <= maxJSONDepth; i++ {
		switch c := payload[i]; {
		case c == '\\':
			i++
		case c == '"':
			isInString = !isInString
		case isInString:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth == 0
}

// appendJSON relies on valid JSON having CR and LF only as white space between tokens.
func appendJSON(b, rest []byte, budgetBytes int) ([]byte, int) {
	size := min(budgetBytes+1, len(rest))
	for _, c := range rest[:size] {
		if c == '\r' || c == '\n' {
			c = ' '
		}
		b = append(b, c)
	}
	return b, size
}
