package httpapi

import (
	"errors"
	"fmt"
	"strings"
)

// Header names.
const (
	KeyHeader = "Idempotency-Key"
	// SinceHeader is an index that was delivered before the key was first used.
	SinceHeader = "Idempotency-Since"
	// TTLHeader is how long the group must retain the key, such as "24h".
	TTLHeader = "Idempotency-Ttl"
	// RepeatHeader marks a response that was first given to an earlier request.
	RepeatHeader = "Idempotency-Repeat"
	GroupHeader  = "Tomcast-Group"
	// AfterHeader is the index after which a stream starts.
	AfterHeader = "Tomcast-After"
	// IndexTrailer follows a complete backup, and holds its last index.
	IndexTrailer = "Tomcast-Index"
)

// MaxKeyBytes limits an idempotency key, without its quotes and escapes.
const MaxKeyBytes = 256

var keyEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// FormatKey returns the value of [KeyHeader] that [ParseKey] reads as exactly key.
func FormatKey(key string) (string, error) {
	err := validateKey(key)
	if err != nil {
		return "", err
	}
	// HTTP strips white space from the ends of an unquoted value.
	if key[0] == '"' || strings.Trim(key, " \t") != key {
		return `"` + keyEscaper.Replace(key) + `"`, nil
	}
	return key, nil
}

// ParseKey reads a value of [KeyHeader]: either the key itself, or the key in
// double quotes with \" and \\ as its escapes.
func ParseKey(value string) (string, error) {
	if !strings.HasPrefix(value, `"`) {
		return value, validateKey(value)
	}
	var key []byte
	for i := 1; i < len(value); i++ {
		switch rest := value[i:]; {
		case rest == `"`:
			return string(key), validateKey(string(key))
		case strings.HasPrefix(rest, `\"`), strings.HasPrefix(rest, `\\`):
			i++
		case rest[0] == '"' || rest[0] == '\\':
			return "", errKeyQuoting
		}
		key = append(key, value[i])
	}
	return "", errKeyQuoting
}

var errKeyQuoting = errors.New(`the idempotency key starts with a quote: expected it to end with one, with \" and \\ as the only escapes`)

func validateKey(key string) error {
	if key == "" || len(key) > MaxKeyBytes {
		return fmt.Errorf("the idempotency key has %d bytes: expected 1 to %d", len(key), MaxKeyBytes)
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
		return fmt.Errorf("the idempotency key %q has a control character, which an HTTP header cannot carry", key)
	}
	return nil
}
