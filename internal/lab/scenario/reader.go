package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// LineError is an error in a scenario file. Line is 0 if it has no position.
type LineError struct {
	Line    int
	Problem string
}

func (e *LineError) Error() string {
	if e.Line == 0 {
		return e.Problem
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Problem)
}

// formatUnknownValue returns an error message for a value that is not in choices, and
// suggests the choice with the smallest edit distance.
func formatUnknownValue(description, value string, choices []string) string {
	value = fmt.Sprintf("%.40s", value)
	if len(choices) == 0 {
		return fmt.Sprintf("unknown %s %q", description, value)
	}
	distance := func(choice string) int {
		return levenshtein.ComputeDistance(strings.ToLower(value), strings.ToLower(choice))
	}
	// A common prefix breaks a tie: "reordered" means "reorder", not "ordered".
	prefixDistance := func(choice string) int {
		return levenshtein.ComputeDistance(fmt.Sprintf("%.2s", value), fmt.Sprintf("%.2s", choice))
	}
	nearest := slices.MinFunc(choices, func(a, b string) int { return cmp.Or(distance(a)-distance(b), prefixDistance(a)-prefixDistance(b)) })
	return fmt.Sprintf("unknown %s %q; did you mean %q? (choices: %s)", description, value, nearest, strings.Join(choices, ", "))
}

// nodeReader reads typed values from YAML nodes, and keeps the first error with its
// line. A nil node is an absent key, and yields the default value.
type nodeReader struct{ err error }

func (r *nodeReader) recordError(node *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = &LineError{node.Line, fmt.Sprintf(format, args...)}
	}
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// readMapping reads a mapping. Keys that end in "!" are required.
func (r *nodeReader) readMapping(node *yaml.Node, description string, keys ...string) map[string]*yaml.Node {
	valid := make([]string, len(keys))
	for i, key := range keys {
		valid[i] = strings.TrimSuffix(key, "!")
	}
	if node.Kind != yaml.MappingNode {
		r.recordError(node, "%s must be written as key: value pairs, with the keys %s", description, strings.Join(valid, ", "))
		return nil
	}
	found := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], resolveAlias(pair[1])
		switch {
		case key.ShortTag() == "!!int" || key.ShortTag() == "!!float":
			r.recordError(key, "%.40q is not a key; write numbers without commas, such as 1000.50", key.Value)
		case !slices.Contains(valid, key.Value):
			r.recordError(key, "%s", formatUnknownValue("key", key.Value, valid))
		case found[key.Value] != nil:
			r.recordError(key, "%q is given twice", key.Value)
		case value.Kind != yaml.ScalarNode || value.Value != "": // "key:" alone counts as absent
			found[key.Value] = value
		}
	}
	for i, key := range keys {
		if key != valid[i] && found[valid[i]] == nil {
			r.recordError(node, "%s needs %q", description, valid[i])
		}
	}
	return found
}

func (r *nodeReader) readList(node *yaml.Node, description string, limit int) (items []*yaml.Node) {
	switch {
	case node == nil:
	case node.Kind != yaml.SequenceNode:
		r.recordError(node, "%s must be a list, with a dash before each item", description)
	case len(node.Content) > limit:
		r.recordError(node.Content[limit], "too many %s: the limit is %d", description, limit)
	default:
		for _, item := range node.Content {
			items = append(items, resolveAlias(item))
		}
	}
	return items
}

// readText reads a scalar as one line, collapsing each run of white space to a space.
func (r *nodeReader) readText(node *yaml.Node, description string, limit int) string {
	if node == nil {
		return ""
	}
	text := strings.Join(strings.Fields(node.Value), " ")
	switch {
	case node.Kind != yaml.ScalarNode:
		r.recordError(node, "%s must be a single value", description)
	case utf8.RuneCountInString(text) > limit:
		r.recordError(node, "%s is longer than %d characters", description, limit)
	case strings.ContainsFunc(text, func(c rune) bool { return unicode.IsControl(c) || c == 0xFFFE || c == 0xFFFF }):
		r.recordError(node, "%s contains a control character", description)
	}
	return text
}

const maxValueLength = 100

func (r *nodeReader) readChoice(node *yaml.Node, description string, valid []string) string {
	if node == nil {
		return valid[0]
	}
	value := r.readText(node, description, maxValueLength)
	if !slices.Contains(valid, value) {
		r.recordError(node, "%s", formatUnknownValue(description, value, valid))
	}
	return value
}

func (r *nodeReader) readBool(node *yaml.Node, key string) bool {
	return r.readChoice(node, "value of "+key, []string{"false", "true"}) == "true"
}

func (r *nodeReader) readInteger(node *yaml.Node, description string, minimum, maximum int) int {
	if node == nil {
		return minimum
	}
	parsed, err := strconv.Atoi(r.readText(node, description, maxValueLength))
	if err != nil || parsed < minimum || parsed > maximum {
		r.recordError(node, "%s must be an integer from %d to %d, not %q", description, minimum, maximum, node.Value)
		return minimum
	}
	return parsed
}

func (r *nodeReader) readCents(node *yaml.Node, description string, defaultValue Cents) Cents {
	if node == nil {
		return defaultValue
	}
	parsed, ok := parseHundredths(strings.TrimPrefix(r.readText(node, description, maxValueLength), "$"))
	if !ok || parsed > maxCents {
		r.recordError(node, "%s must be dollars such as 100 or 99.50, without commas, from 0 to %s, not %q", description, formatHundredths(maxCents), node.Value)
	}
	return Cents(parsed)
}

func (r *nodeReader) readRate(node *yaml.Node) Rate {
	if node == nil {
		return 0
	}
	// The sign is required, since 0.01 could mean either 1% or 0.01%.
	text, percent := strings.CutSuffix(r.readText(node, "interest", maxValueLength), "%")
	parsed, ok := parseHundredths(strings.TrimSpace(text))
	if !percent || !ok || parsed > maxRate {
		r.recordError(node, "interest must be a percentage such as 1%% or 0.25%%, up to %v, not %q", Rate(maxRate), node.Value)
	}
	return Rate(parsed)
}
