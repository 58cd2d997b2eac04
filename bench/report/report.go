// Package report selects benchmark rows by name and formats their results.
package report

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Select returns the items whose names match one of the comma-separated patterns.
// A pattern that matches nothing is an error, in which kind describes the items.
func Select[T any](kind, patterns string, items []T, nameOf func(T) string) ([]T, error) {
	var names []string
	for _, item := range items {
		names = append(names, nameOf(item))
	}
	selected := map[string]bool{}
	for pattern := range strings.SplitSeq(patterns, ",") {
		found := false
		for _, name := range names {
			if matches, _ := path.Match(strings.TrimSpace(pattern), name); matches {
				selected[name] = true
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("no %s matches %q: expected one of %s", kind, pattern, strings.Join(names, " "))
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !selected[nameOf(item)] }), nil
}

// FormatTable returns a Markdown table and a blank line, or "" if there are no rows.
func FormatTable(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	separator := slices.Repeat([]string{"---"}, len(header))
	for _, cells := range append([][]string{header, separator}, rows...) {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | "))
	}
	return b.String() + "\n"
}

// FormatRate formats a count per second.
func FormatRate(perSecond float64) string { return formatWithUnit(perSecond, "/s", " k/s", " M/s") }

// FormatDuration formats d with three significant digits.
func FormatDuration(d time.Duration) string { return FormatNanoseconds(float64(d)) }

// FormatNanoseconds formats a duration with three significant digits.
func FormatNanoseconds(nanoseconds float64) string {
	return formatWithUnit(nanoseconds, " ns", " µs", " ms", " s")
}

// FormatRatio formats a ratio such as 2.11x.
func FormatRatio(ratio float64) string { return formatThreeDigits(ratio) + "x" }

// formatWithUnit selects among units, each of which is 1000 times the previous one.
func formatWithUnit(value float64, units ...string) string {
	for value >= 999.5 && len(units) > 1 {
		value /= 1000
		units = units[1:]
	}
	return formatThreeDigits(value) + units[0]
}

func formatThreeDigits(value float64) string {
	decimals := 0
	if value > 0 && !math.IsInf(value, 0) {
		decimals = max(0, 2-int(math.Floor(math.Log10(value))))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
