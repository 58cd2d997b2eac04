package canonical

import (
	"fmt"
	"go/token"
	"reflect"
	"regexp"
)

const (
	tagKey = "replica"
	// omittedName is the stored name of a field that is not replicated.
	omittedName = "-"
)

var (
	quotedTagValue = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	// tagKeyMention also matches the spellings that reflect.StructTag silently ignores.
	tagKeyMention = regexp.MustCompile(`(?i)(^|[\s,;])replica\s*[:=]`)
)

// parseStoredName returns the name under which a field is stored, or omittedName.
// An error continues a sentence that starts with the field's name.
func parseStoredName(declared reflect.StructField) (string, error) {
	name, hasTag := declared.Tag.Lookup(tagKey)
	keys := quotedTagValue.ReplaceAllString(string(declared.Tag), " ")
	mentionCount := len(tagKeyMention.FindAllString(keys, -1))
	switch {
	case mentionCount == 0 && declared.Name == "_":
		return omittedName, nil
	case mentionCount == 0:
		return declared.Name, nil
	case mentionCount == 1 && hasTag && (name == omittedName || isValidStoredName(name)):
		return name, nil
	}
	return "", fmt.Errorf("has the tag `%s`: expected one `replica:\"Name\"` with an identifier and no options, or `replica:\"-\"`", declared.Tag)
}

func isValidStoredName(name string) bool { return token.IsIdentifier(name) || token.IsKeyword(name) }

func isOmitted(declared reflect.StructField) bool { return declared.Tag.Get(tagKey) == omittedName }

// ListOmittedFields returns the settable top-level fields of *value that are not stored.
func ListOmittedFields[T any](value *T) (fields []reflect.Value) {
	v := reflect.ValueOf(value).Elem()
	if v.Kind() != reflect.Struct {
		return nil
	}
	for declared := range v.Type().Fields() {
		if isOmitted(declared) {
			fields = append(fields, exposeField(v, declared))
		}
	}
	return fields
}
